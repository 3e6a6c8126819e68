//! The integration tests: one binary, one module per area.

mod access;
mod admin;
mod adoption;
mod chaos;
mod compute;
mod console;
mod contract;
mod demo;
mod diagnosis;
mod foreign;
mod harness;
mod jobs;
mod l2gw;
mod monitoring;
mod moves;
mod network;
mod operator;
mod pod_operator;
mod programs;
mod resilience;
mod routed;
mod speed;
mod volume;
mod zones;

/// As in the `trefoil` program, much of which runs in this one.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A file that no `mod` names is never compiled, so its tests would be missed without a warning.
#[test]
fn every_file_is_a_declared_module() {
    use std::{fs, path::Path};

    let mut roots = vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("src/main.rs")];
    while let Some(root) = roots.pop() {
        let text = fs::read_to_string(&root).unwrap();
        for entry in fs::read_dir(root.parent().unwrap()).unwrap() {
            let path = entry.unwrap().path();
            let source = if path.is_dir() { path.join("mod.rs") } else { path.clone() };
            if source == root || !source.exists() || source.extension() != Some("rs".as_ref()) {
                continue;
            }
            let declaration = format!("mod {};", path.file_stem().unwrap().display());
            assert!(text.contains(&declaration), "{} lacks `{declaration}`", root.display());
            roots.extend(path.is_dir().then_some(source));
        }
    }
}
