//! Makes Cargo rebuild when a Runtime is added or removed, which `include_dir!` cannot tell it.

fn main() {
    println!("cargo::rerun-if-changed=runtimes");
}
