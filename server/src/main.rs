//! The `spendgate` command.

mod admin_api;
mod cli;
mod dashboard;
mod demo;
mod health;
mod listener;
mod proxy;
mod serve;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use serde_json::json;
use spendgate_domain::config::SwitchState;
use spendgate_store::admin::Admin;

use crate::cli::{Cli, Command, DataArgs};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match cli::load_dotenv().and_then(|()| run(Cli::parse())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("spendgate: {error:#}");
            ExitCode::FAILURE
        }
    }
}

#[tokio::main]
async fn run(cli: Cli) -> Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    match cli.command {
        Command::Serve { web, data } => serve::run(&web, &data).await,
        Command::Demo { web } => demo::run(&web).await,
        Command::Switch { state, reason, data } => flip_switch(state, &reason, &data).await,
    }
}

async fn flip_switch(state: SwitchState, reason: &str, data: &DataArgs) -> Result<()> {
    let admin = Admin::offline(&data.location()?, "command line").await?;
    admin.set_switch(json!({"state": state, "reason": reason})).await?;
    println!(
        "{}",
        match state {
            SwitchState::Open => "AI calls are open to all plans.",
            SwitchState::PaidOnly => "AI calls are open to paid plans only.",
            SwitchState::Paused => "All AI calls are paused.",
        }
    );
    Ok(())
}
