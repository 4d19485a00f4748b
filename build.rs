//! Embeds the rule packs and the metric tables, so that adding one takes only its file.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=rules");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("packs.rs"), embed("rules")?)?;
    fs::write(out.join("tables.rs"), embed("rules/metrics")?)
}

/// A Rust expression that lists the folder's YAML files, in the order of their names.
fn embed(folder: &str) -> io::Result<String> {
    let mut names = Vec::new();
    if Path::new(folder).is_dir() {
        for entry in fs::read_dir(folder)? {
            names.extend(entry?.file_name().to_string_lossy().strip_suffix(".yaml").map(str::to_owned));
        }
    }
    names.sort();
    let mut list = String::from("&[");
    for name in names {
        let path = format!("/{folder}/{name}.yaml");
        let text = format!("include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?}))");
        write!(list, "Pack {{ name: {name:?}, text: {text} }},").map_err(io::Error::other)?;
    }
    Ok(list + "]")
}
