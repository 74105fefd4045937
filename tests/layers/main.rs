//! The import rules of docs/architecture.md.

mod imports;

use std::path::Path;
use std::sync::LazyLock;

use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;

use crate::imports::Workspace;

/// Each crate, its root file, and the crates that it may import besides `conventions`.
const CRATES: [(&str, &str, &str); 11] = [
    ("schema", "schema/src/lib.rs", "manifests"),
    ("api", "api/src/lib.rs", "schema"),
    ("platform", "platform/src/lib.rs", "schema api"),
    ("client", "client/src/lib.rs", "schema api platform"),
    ("holder", "holder/src/lib.rs", "schema api platform"),
    ("reconciler", "reconciler/src/lib.rs", "schema api platform"),
    ("mcp", "mcp/src/lib.rs", "schema api platform client"),
    ("web", "web/src/lib.rs", "schema api platform client"),
    ("bridges", "bridges/src/lib.rs", "schema api platform client"),
    ("shim", "shim/main.rs", "schema api platform holder"),
    ("cmd", "cmd/main.rs", "schema api platform bridges client holder mcp reconciler web"),
];

/// Each may import only those before it.
const RECONCILER_LAYERS: [&str; 11] =
    ["clock", "model", "admission", "store", "host", "mailbox", "work", "kinds", "service", "controller", "cluster"];

/// The modules of `kinds` that are not a kind.
const SHARED_BY_KINDS: [&str; 3] = ["context", "queue", "reconciler"];

static WORKSPACE: LazyLock<Workspace> = LazyLock::new(|| {
    let mut workspace = Workspace::default();
    for (name, root_file, _) in CRATES {
        workspace.add_crate(name, &Path::new(env!("CARGO_MANIFEST_DIR")).join(root_file));
    }
    workspace
});

fn is_within(path: &[String], prefix: &str) -> bool {
    let prefix: Vec<_> = prefix.split("::").collect();
    path.get(..prefix.len()).is_some_and(|start| start == prefix)
}

/// Asserts that `is_forbidden` accepts no pair of a module and a path that it names.
#[track_caller]
fn assert_no_import(is_forbidden: impl Fn(&[String], &[String]) -> bool) {
    let imports = WORKSPACE.modules.iter().flat_map(|(module, paths)| paths.iter().map(move |path| (module, path)));
    let forbidden = imports.filter(|(module, path)| is_forbidden(module, path));
    let violations: Vec<_> =
        forbidden.map(|(module, path)| format!("{} uses {}", module.join("::"), path.join("::"))).collect();
    assert!(violations.is_empty(), "{violations:#?}");
}

/// The sets of modules that import each other. A module stands for its descendants too, so only siblings can form one.
fn find_cycles(workspace: &Workspace) -> Vec<Vec<String>> {
    let mut edges = Vec::new();
    for (module, paths) in &workspace.modules {
        for target in
            paths.iter().filter(|path| path[0] == module[0]).filter_map(|path| workspace.find_defining_module(path))
        {
            if let Some(index) = module.iter().zip(&target).position(|(a, b)| a != b) {
                edges.push((module[..=index].join("::"), target[..=index].join("::")));
            }
        }
    }
    let graph: DiGraphMap<_, ()> = edges.iter().map(|(from, to)| (from.as_str(), to.as_str())).collect();
    let cycles = tarjan_scc(&graph).into_iter().filter(|component| component.len() > 1);
    cycles.map(|component| component.into_iter().map(String::from).collect()).collect()
}

#[test]
fn no_modules_import_each_other() {
    assert_eq!(find_cycles(&WORKSPACE), Vec::<Vec<String>>::new());
}

#[test]
fn a_cycle_is_found_through_a_re_export_and_a_macro_argument() {
    let (directory, mut workspace) = (tempfile::tempdir().unwrap(), Workspace::default());
    let files =
        [("lib", "mod a; mod b; pub use a::A;"), ("a", "fn f() { dbg!(super::b::B); }"), ("b", "use crate::A;")];
    for (name, text) in files {
        std::fs::write(directory.path().join(name).with_extension("rs"), text).unwrap();
    }
    workspace.add_crate("x", &directory.path().join("lib.rs"));
    assert_eq!(find_cycles(&workspace), [["x::b", "x::a"]]);
}

#[test]
fn a_crate_imports_only_the_crates_below_it() {
    assert_no_import(|module, path| {
        let (_, _, allowed) = CRATES.iter().find(|(name, ..)| *name == module[0]).unwrap();
        path[0]
            .strip_prefix("castctl_")
            .is_some_and(|name| name != "conventions" && !allowed.split(' ').any(|allowed| allowed == name))
    });
}

#[test]
fn a_layer_of_the_reconciler_imports_only_the_layers_before_it() {
    let get_layer = |path: &[String]| {
        let name = path.get(1).filter(|_| path[0] == "reconciler")?;
        Some(
            RECONCILER_LAYERS
                .iter()
                .position(|layer| layer == name)
                .unwrap_or_else(|| panic!("`{name}` is in no layer")),
        )
    };
    assert_no_import(|module, path| get_layer(module).zip(get_layer(path)).is_some_and(|(from, to)| from < to));
}

#[test]
fn a_kind_imports_no_other_kind_and_the_controller_loop_imports_none() {
    let get_kind = |path: &[String]| {
        let name = path.get(2).filter(|_| is_within(path, "reconciler::kinds")).cloned();
        name.filter(|name| !SHARED_BY_KINDS.contains(&name.as_str()))
    };
    assert_no_import(|module, path| {
        let is_in_kinds = is_within(module, "reconciler::kinds") && module.len() > 2;
        let is_in_loop =
            is_within(module, "reconciler::controller") && !is_within(module, "reconciler::controller::daemon");
        (is_in_kinds || is_in_loop) && get_kind(path).is_some_and(|kind| Some(kind) != get_kind(module))
    });
}

#[test]
fn pure_modules_do_no_io() {
    let pure = ["api", "reconciler::model", "reconciler::admission", "reconciler::kinds::actor::plan"];
    let io =
        ["reconciler::store", "reconciler::host", "castctl_platform", "tokio", "std::fs", "std::env", "std::process"];
    assert_no_import(|module, path| {
        pure.iter().any(|prefix| is_within(module, prefix)) && io.iter().any(|prefix| is_within(path, prefix))
    });
}

#[test]
fn the_controller_reads_the_time_only_from_its_clock() {
    let layers =
        ["model", "admission", "store", "mailbox", "kinds", "controller"].map(|layer| format!("reconciler::{layer}"));
    assert_no_import(|module, path| {
        layers.iter().any(|prefix| is_within(module, prefix)) && path.ends_with(&["Timestamp".into(), "now".into()])
    });
}

#[test]
fn a_verb_knows_neither_the_store_nor_its_backend() {
    assert_no_import(|module, path| match module.join("::").as_str() {
        _ if module[0] != "cmd" || path[0] != "castctl_reconciler" => false,
        "cmd::backend" => !["LocalBackend", "ClusterBackend", "Target"].contains(&path[path.len() - 1].as_str()),
        "cmd::verbs::controller" => !["controller", "cluster"].contains(&path[1].as_str()),
        _ => true,
    });
}

#[test]
fn only_the_platform_crate_calls_the_operating_system() {
    let system = [
        "std::os",
        "rustix",
        "libc",
        "windows_sys",
        "tokio::signal",
        "tokio::net::unix",
        "tokio::net::windows",
        "tokio::net::UnixStream",
        "tokio::net::UnixListener",
    ];
    assert_no_import(|module, path| module[0] != "platform" && system.iter().any(|prefix| is_within(path, prefix)));
}

#[test]
fn only_the_platform_crate_has_conditional_code() {
    let roots = CRATES.iter().filter(|(name, ..)| *name != "platform").map(|(_, root_file, _)| root_file);
    let directories = roots.map(|file| Path::new(env!("CARGO_MANIFEST_DIR")).join(file).with_file_name(""));
    let condition = regex::Regex::new(r"cfg(_attr|_select)?!? ?[({][^\]]*?\b(windows|unix|target_)").unwrap();
    let mut pending: Vec<_> = directories.collect();
    while let Some(path) = pending.pop() {
        pending.extend(path.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()));
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        assert!(!text.lines().any(|line| condition.is_match(line)), "{}", path.display());
    }
}
