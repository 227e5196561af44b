//! Builds the dashboard's islands for the browser, so that `cargo build` alone makes the whole product.

use std::{
    env, fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

const WASM_TARGET: &str = "wasm32-unknown-unknown";

fn main() -> Result<()> {
    for input in ["app/src/islands", "app/src/lib.rs", "app/Cargo.toml", "style", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../{input}");
    }
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    ensure_wasm_target()?;
    wasm_bindgen_cli_support::Bindgen::new()
        .input_path(compile_islands(&out_dir)?)
        .out_name("islands")
        .web(true)?
        .typescript(false)
        .remove_name_section(true)
        .generate(&out_dir)?;
    fs::write(out_dir.join("style.css"), join_stylesheets()?)?;

    // Assets are cached for good, under a path that changes when they do.
    let mut version = DefaultHasher::new();
    for asset in ["islands.js", "islands_bg.wasm", "style.css"] {
        fs::read(out_dir.join(asset))?.hash(&mut version);
    }
    println!("cargo::rustc-env=ASSETS_VERSION={:016x}", version.finish());
    Ok(())
}

fn ensure_wasm_target() -> Result<()> {
    let rustc = Command::new(env::var("RUSTC")?)
        .args(["--print", "target-libdir", "--target", WASM_TARGET])
        .output()?;
    let is_installed = Path::new(String::from_utf8(rustc.stdout)?.trim()).exists();
    ensure!(is_installed, "the dashboard needs Rust's wasm target; run: rustup target add {WASM_TARGET}");
    Ok(())
}

fn compile_islands(out_dir: &Path) -> Result<PathBuf> {
    // `out_dir` is target/<profile>/build/<package>/out. One folder serves every profile, and clippy too.
    let target_dir =
        out_dir.ancestors().nth(4).context("OUT_DIR is not inside a target folder")?.join("islands");
    let status = Command::new(env::var("CARGO")?)
        .args([
            "rustc",
            "--package",
            "spendgate-app",
            "--lib",
            "--crate-type",
            "cdylib",
            "--features",
            "hydrate",
        ])
        .args(["--profile", "wasm", "--target", WASM_TARGET, "--target-dir"])
        .arg(&target_dir)
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    ensure!(status.success(), "the islands did not compile");
    Ok(target_dir.join(WASM_TARGET).join("wasm/spendgate_app.wasm"))
}

fn join_stylesheets() -> Result<String> {
    let mut paths = fs::read_dir("../style")?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "css"));
    paths.sort();
    paths.iter().map(|path| Ok(fs::read_to_string(path)?)).collect()
}
