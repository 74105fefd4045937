//! The built-in Runtimes. Each is parsed on first use.

use std::sync::{Arc, LazyLock, OnceLock};

use serde::Deserialize;

use crate::{Metadata, Object, RuntimeSpec, Spec, yaml};

type Entry = (&'static str, &'static str, OnceLock<Arc<Object>>);

static RUNTIMES: LazyLock<Vec<Entry>> =
    LazyLock::new(|| castctl_manifests::runtimes().map(|(name, text)| (name, text, OnceLock::new())).collect());

pub fn names<'a>() -> impl Iterator<Item = &'a str> + Clone {
    RUNTIMES.iter().map(|(name, ..)| *name)
}

pub fn get(name: &str) -> Option<&'static Arc<Object>> {
    #[derive(Deserialize)]
    struct Manifest {
        metadata: Metadata,
        spec: Box<RuntimeSpec>,
    }
    let (_, text, parsed) = RUNTIMES.iter().find(|(entry_name, ..)| *entry_name == name)?;
    Some(parsed.get_or_init(|| {
        let Manifest { metadata, spec } = yaml::from_str(text).expect("built-in Runtimes are tested to be valid");
        Arc::new(Object::new(metadata, Spec::Runtime(spec)))
    }))
}

pub fn all() -> impl Iterator<Item = &'static Arc<Object>> {
    names().filter_map(get)
}

/// The name of the built-in Runtime whose `binary` is `program`. Does not parse the manifests.
pub fn find_by_binary(program: &str) -> Option<&'static str> {
    static BINARIES: LazyLock<Vec<(&str, &str)>> = LazyLock::new(|| {
        let find_binary = |text: &'static str| text.lines().find_map(|line| line.strip_prefix("  binary: "));
        RUNTIMES.iter().filter_map(|(name, text, _)| Some((find_binary(text)?, *name))).collect()
    });
    BINARIES.iter().find(|(binary, _)| *binary == program).map(|(_, name)| *name)
}
