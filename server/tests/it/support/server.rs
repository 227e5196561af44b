//! One `spendgate` process, with its own folder and a clean environment.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, Output},
};

use sqlx::{AnyConnection, Connection};
use tempfile::TempDir;

use super::eventually;

pub const ADMIN_TOKEN: &str = "an-admin-token-of-more-than-32-characters";

pub struct Server {
    pub url: String,
    pub folder: TempDir,
    env: Vec<(String, String)>,
    process: Option<Child>,
}

impl Server {
    /// A folder and settings, with nothing running yet.
    pub fn prepare(env: &[(&str, &str)]) -> Self {
        let usual = [("SPENDGATE_ADMIN_TOKEN", ADMIN_TOKEN), ("SPENDGATE_LISTEN", "127.0.0.1:0")];
        let env =
            usual.iter().chain(env).map(|(name, value)| (name.to_string(), value.to_string())).collect();
        Self { url: String::new(), folder: TempDir::new().unwrap(), env, process: None }
    }

    pub async fn start(env: &[(&str, &str)]) -> Self {
        let mut server = Self::prepare(env);
        server.launch("serve").await;
        server
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_spendgate"));
        command.args(arguments).env_clear().envs(self.env.clone()).current_dir(self.folder.path());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    pub async fn launch(&mut self, subcommand: &str) {
        let log = File::create(self.folder.path().join("output")).unwrap();
        self.process =
            Some(self.command(&[subcommand]).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        super::within(std::time::Duration::from_secs(120), async || self.dashboard_link().is_some()).await;
        self.url = self.dashboard_link().unwrap().split("/admin").next().unwrap().into();
    }

    /// The link that was printed for setting up or signing in.
    pub fn dashboard_link(&self) -> Option<String> {
        let output = self.output();
        assert!(!output.contains("spendgate: "), "{output}");
        output.split_whitespace().find(|word| word.contains("/admin")).map(String::from)
    }

    pub fn output(&self) -> String {
        fs::read_to_string(self.folder.path().join("output")).unwrap()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("spendgate-data")
    }

    /// Every byte that the server has stored or printed.
    pub fn everything_written(&self) -> String {
        let files =
            fs::read_dir(self.data_dir()).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap());
        files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).chain([self.output()]).collect()
    }

    pub async fn database(&self) -> AnyConnection {
        sqlx::any::install_default_drivers();
        AnyConnection::connect(&format!("sqlite://{}", self.data_dir().join("spendgate.db").display()))
            .await
            .unwrap()
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    pub async fn kill_and_restart(&mut self) {
        self.kill();
        self.launch("serve").await;
    }

    pub async fn ask_to_stop(&self) {
        let id = self.process.as_ref().unwrap().id();
        assert!(Command::new("sh").args(["-c", &format!("kill -TERM {id}")]).status().unwrap().success());
        eventually(async || self.output().contains("stopping")).await;
    }

    pub async fn exits_cleanly(&mut self) {
        let mut process = self.process.take().unwrap();
        assert!(tokio::task::spawn_blocking(move || process.wait()).await.unwrap().unwrap().success());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
