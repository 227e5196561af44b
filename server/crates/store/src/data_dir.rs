//! The files that a server keeps.

use std::{
    fs::{DirBuilder, File, OpenOptions, TryLockError},
    io,
    path::{Path, PathBuf},
};

use crate::{Error, Result};

/// Where the data is.
#[derive(Clone, Debug)]
pub struct Location {
    pub data_dir: PathBuf,
    database_file: PathBuf,
}

impl Location {
    pub fn new(data_dir: PathBuf, database_url: Option<&str>) -> Result<Self> {
        let database_file = match database_url.map(str::trim).filter(|url| !url.is_empty()) {
            None => data_dir.join("spendgate.db"),
            Some(url) => url
                .strip_prefix("sqlite:")
                .map(|path| PathBuf::from(path.strip_prefix("//").unwrap_or(path)))
                .ok_or_else(|| Error::Environment("the database URL must start with sqlite:".into()))?,
        };
        Ok(Self { data_dir, database_file })
    }

    pub(crate) fn database_file(&self) -> &Path {
        &self.database_file
    }

    pub(crate) fn secret_key_file(&self) -> PathBuf {
        self.data_dir.join("secret.key")
    }

    /// Creates the folder and the database file, and locks out other servers for as long as the result lives.
    pub(crate) fn claim(&self) -> Result<File> {
        let mut folder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(&self.data_dir).map_err(unwritable(&self.data_dir))?;

        let lock_file = self.database_file.with_added_extension("lock");
        let lock = private_file().create(true).open(&lock_file).map_err(unwritable(&lock_file))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Environment(format!(
                "another server is already using {}",
                self.database_file.display()
            )),
            TryLockError::Error(error) => unwritable(&lock_file)(error),
        })?;
        private_file().create(true).open(&self.database_file).map_err(unwritable(&self.database_file))?;
        Ok(lock)
    }
}

/// Options for a file that only its owner can read.
pub(crate) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}

pub(crate) fn unwritable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::Environment(format!("cannot write to {}: {error}; check --data-dir", path.display()))
}
