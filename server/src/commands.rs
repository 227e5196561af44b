//! The commands that work on the database directly, whether or not a server is running.

use anyhow::Result;
use serde_json::json;
use spendgate_domain::config::SwitchState;
use spendgate_store::admin::Admin;

use crate::cli::{DataArgs, OperatorCommand, WebArgs};

async fn open(data: &DataArgs) -> Result<Admin> {
    Ok(Admin::offline(&data.location()?, "command line").await?)
}

pub async fn flip_switch(state: SwitchState, reason: &str, data: &DataArgs) -> Result<()> {
    open(data).await?.set_switch(json!({"state": state, "reason": reason})).await?;
    let effect = match state {
        SwitchState::Open => "AI calls are open to all plans.",
        SwitchState::PaidOnly => "AI calls are open to paid plans only.",
        SwitchState::Paused => "All AI calls are paused.",
    };
    println!("{effect}");
    Ok(())
}

/// Both print a link rather than take a password, which would stay in the shell's history.
pub async fn operator(command: OperatorCommand, web: &WebArgs, data: &DataArgs) -> Result<()> {
    let origin = web
        .public_origin()?
        .unwrap_or_else(|| format!("http://{}", web.listen().replace("0.0.0.0", "localhost")));
    let token = match command {
        OperatorCommand::Add { email, role } => open(data).await?.invite(&email, role).await?,
        OperatorCommand::ResetPassword { email } => open(data).await?.reset_password(&email).await?,
    };
    println!(
        "Choose a password within 7 days, while the server is running: {origin}/admin/setup?token={token}"
    );
    Ok(())
}
