//! Reads `-f` arguments into objects, and maps diagnostics about those objects back to positions in files.

mod boundary;
mod cluster;
mod files;
mod paths;
mod schema_validation;
mod violations;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

pub use boundary::Boundary;
pub use cluster::admit;
pub use files::{Source, read_file};
pub use paths::Tilde;

use crate::diagnostic::{Diagnostic, FieldDiagnostic, ObjectDiagnostic, Severity};
use crate::yaml::{Node, Position};
use crate::{Key, Kind, Object, Objects, check, yaml};

/// The manifests of one command. Invalid objects are included without their invalid fields, so that one run can report
/// every error.
#[derive(Default)]
pub struct Input {
    pub objects: Objects,
    /// The keys of `objects`, in the order of the files.
    pub order: Vec<Key>,
    /// The files and directories that were named, as absolute paths.
    pub roots: Vec<PathBuf>,
    pub has_stdin: bool,
    /// The `-n` flag.
    pub namespace: Option<String>,
    work_base: Option<PathBuf>,
    tilde: Tilde,
    boundary: Boundary,
    sources: Vec<Source>,
    /// Each source's nodes with their positions, parsed when the source's first diagnostic needs a position.
    positioned_nodes: Vec<OnceLock<Vec<Node>>>,
    documents: Vec<Document>,
    document_indices: BTreeMap<Key, usize>,
    diagnostics: Vec<Diagnostic>,
    /// A file or document could not be parsed, so an apparently unknown name may be defined in it.
    incomplete: bool,
    /// The indices in `documents` of the Groups that set no `workspace`.
    without_workspace: Vec<usize>,
}

struct Document {
    source: usize,
    /// The index among the objects of its source.
    index: usize,
    /// Pointers to fields that were dropped or misspelt. Later diagnostics for them are cascading errors and are
    /// suppressed.
    invalid_pointers: Vec<String>,
}

impl Input {
    /// Reads files, directories and `-`. `namespace` is the `-n` flag.
    pub fn read(arguments: &[PathBuf], namespace: Option<&str>) -> Self {
        Self::default().read_arguments(arguments, namespace)
    }

    /// As [`Self::read`], but it reads no file outside `boundary`, and relative workspaces and workdirs resolve against
    /// `work_base`.
    pub fn read_within(
        arguments: &[PathBuf],
        namespace: Option<&str>,
        boundary: Boundary,
        work_base: Option<PathBuf>,
    ) -> Self {
        Self { work_base, boundary, ..Self::default() }.read_arguments(arguments, namespace)
    }

    /// As [`Self::read`], for manifests that another machine may run.
    pub fn read_portable(arguments: &[PathBuf], namespace: Option<&str>) -> Self {
        Self { tilde: Tilde::Kept, ..Self::default() }.read_arguments(arguments, namespace)
    }

    fn read_arguments(self, arguments: &[PathBuf], namespace: Option<&str>) -> Self {
        schema_validation::warm_up();
        let (sources, roots, diagnostics) = files::read(arguments, &self.boundary);
        Self { roots, incomplete: !diagnostics.is_empty(), diagnostics, ..self }.load_sources(sources, namespace)
    }

    pub fn from_sources(sources: Vec<Source>, namespace: Option<&str>) -> Self {
        Self { roots: sources.iter().filter_map(|source| source.path.clone()).collect(), ..Self::default() }
            .load_sources(sources, namespace)
    }

    /// As [`Self::from_sources`], for manifests that another machine may run.
    pub fn from_portable_source(source: Source, namespace: Option<&str>) -> Self {
        Self { tilde: Tilde::Kept, ..Self::default() }.load_sources(vec![source], namespace)
    }

    fn load_sources(mut self, sources: Vec<Source>, namespace: Option<&str>) -> Self {
        self.namespace = namespace.map(Into::into);
        self.has_stdin = sources.iter().any(|source| source.path.is_none());
        self.positioned_nodes = sources.iter().map(|_| OnceLock::new()).collect();
        self.sources = sources;
        let mut parsed = Vec::new();
        for source in 0..self.sources.len() {
            let (nodes, error) = yaml::objects::<false>(&self.sources[source].text);
            if let Some(error) = error {
                self.incomplete = true;
                self.diagnostics.push(
                    self.sources[source]
                        .diagnostic(error.position, FieldDiagnostic::error("", error.message, error.help)),
                );
            }
            for (position, node) in nodes.into_iter().enumerate() {
                let schema_validation::ValidatedDocument { mut object, mut diagnostics, invalid_pointers } =
                    schema_validation::check(node.into_json());
                if object.take_if(|object| object.kind() == Kind::Merge).is_some() {
                    let help = "create one with `castctl merge request`; the queue is the Group's `spec.merge`";
                    diagnostics = vec![FieldDiagnostic::error("/kind", "a Merge cannot be applied", help)];
                }
                if let Some(object) = &mut object {
                    if object.group().is_some_and(|group| group.workspace.is_none()) {
                        self.without_workspace.push(self.documents.len());
                    }
                    object.origin.clone_from(&self.sources[source].path);
                    let directory = &self.sources[source].directory;
                    let work_base = self.work_base.as_ref().unwrap_or(directory);
                    paths::resolve(object, directory, work_base, self.tilde, &self.boundary, &mut diagnostics);
                }
                let index = self.documents.len();
                self.documents.push(Document { source, index: position, invalid_pointers });
                for diagnostic in diagnostics {
                    self.report(index, diagnostic);
                }
                self.incomplete |= object.is_none();
                parsed.extend(object.map(|object| (index, object)));
            }
        }
        self.assign_namespaces(parsed, namespace);
        self
    }

    fn report(&mut self, document: usize, diagnostic: FieldDiagnostic) {
        self.diagnostics.push(self.build_diagnostic(document, diagnostic));
    }

    /// Adds a diagnostic that needs more than the input to find. `key` is in `objects`.
    pub fn add_diagnostic(&mut self, key: &Key, diagnostic: FieldDiagnostic) {
        self.report(self.document_indices[key], diagnostic);
    }

    fn build_diagnostic(&self, document: usize, diagnostic: FieldDiagnostic) -> Diagnostic {
        let (source, position) = self.find_position(document, &diagnostic.pointer, diagnostic.at_key);
        source.diagnostic(position, diagnostic)
    }

    fn find_position(&self, document: usize, pointer: &str, at_key: bool) -> (&Source, Position) {
        let Document { source, index, .. } = self.documents[document];
        let nodes = self.positioned_nodes[source].get_or_init(|| yaml::objects::<true>(&self.sources[source].text).0);
        (&self.sources[source], nodes.get(index).map_or(Position::START, |node| node.locate(pointer, at_key)))
    }

    /// Sets the namespace of each object in `parsed` and inserts it. `flag` is the value of `-n`.
    fn assign_namespaces(&mut self, parsed: Vec<(usize, Object)>, flag: Option<&str>) {
        let mut groups_by_source: BTreeMap<usize, BTreeSet<String>> = BTreeMap::new();
        for (index, object) in parsed.iter().filter(|(_, object)| object.kind() == Kind::Group) {
            groups_by_source.entry(self.documents[*index].source).or_default().insert(object.metadata.name.clone());
        }
        let all_groups: BTreeSet<_> = groups_by_source.values().flatten().map(String::as_str).collect();
        for (index, mut object) in parsed {
            let (name, declared_namespace) = (object.metadata.name.clone(), object.metadata.namespace.clone());
            let file_groups = groups_by_source.get(&self.documents[index].source).filter(|groups| groups.len() == 1);
            let file_namespace = match object.kind() {
                Kind::Group => Some(name.as_str()),
                _ if !declared_namespace.is_empty() => Some(declared_namespace.as_str()),
                _ => file_groups.and_then(|groups| groups.first()).map(String::as_str),
            };
            let build_error =
                |message: String, help: &str| FieldDiagnostic::error("/metadata/namespace", message, help);
            if object.kind() == Kind::Group && !declared_namespace.is_empty() && declared_namespace != name {
                self.report(index, build_error(format!("Group `{name}` is its own namespace"), "remove `namespace`"));
            }
            if let (Some(file_namespace), Some(flag)) = (file_namespace, flag)
                && file_namespace != flag
            {
                self.report(
                    index,
                    build_error(format!("this belongs to Group `{file_namespace}`, but -n says `{flag}`"), "drop -n"),
                );
            }
            let namespaces = match file_namespace.or(flag) {
                Some(namespace) => vec![namespace],
                None if all_groups.len() == 1 || object.kind() == Kind::Runtime => all_groups.iter().copied().collect(),
                None => Vec::new(),
            };
            if namespaces.is_empty() && !self.incomplete {
                let message = format!("cannot tell which Group `{name}` belongs to");
                self.report(index, build_error(message, "set `metadata.namespace`, or pass -n"));
            }
            if let [others @ .., last] = &namespaces[..] {
                for namespace in others {
                    object.metadata.namespace = (*namespace).into();
                    self.insert(index, object.clone());
                }
                object.metadata.namespace = (*last).into();
                self.insert(index, object);
            }
        }
    }

    fn insert(&mut self, index: usize, object: Object) {
        let key = object.key();
        if let Some(first) = self.document_indices.get(&key) {
            let (source, Position { line, .. }) = self.find_position(*first, "/metadata/name", false);
            let help = format!("the first is at {}:{line}; rename or remove one", source.name);
            return self
                .report(index, FieldDiagnostic::error("/metadata/name", format!("{key} is defined twice"), help));
        }
        self.document_indices.insert(key.clone(), index);
        self.order.push(key.clone());
        self.objects.insert(key, Arc::new(object));
    }

    /// The Groups that the input has objects in.
    pub fn groups(&self) -> BTreeSet<String> {
        self.objects.keys().map(|key| key.namespace.clone()).collect()
    }

    /// Returns all diagnostics for the input, without reference to stored objects.
    pub fn validate(&self) -> Vec<Diagnostic> {
        let mut object_diagnostics: Vec<_> =
            self.objects.values().flat_map(|object| check::check_object(object)).collect();
        for group in self.groups() {
            if self.objects.contains_key(&Key::group(&group)) {
                object_diagnostics.extend(check::check_group(&self.objects, &group));
                let tasks = Key::range_in_namespace(&self.objects, &group).filter(|(key, _)| key.kind == Kind::Task);
                object_diagnostics.extend(check::check_tasks(&self.objects, tasks.map(|(_, task)| &**task), |_| false));
            } else if let Some((key, _)) = Key::range_in_namespace(&self.objects, &group).next() {
                let message =
                    format!("Group `{group}` is not in the input, so references and runtimes were not checked");
                object_diagnostics.push((
                    key.clone(),
                    FieldDiagnostic::warning("/metadata/namespace", message, "validate it with its Group"),
                ));
            }
        }
        self.diagnose(object_diagnostics)
    }

    /// Returns the diagnostics from reading together with `object_diagnostics`, sorted by file and position.
    pub fn diagnose(&self, object_diagnostics: Vec<ObjectDiagnostic>) -> Vec<Diagnostic> {
        let mut diagnostics = self.diagnostics.clone();
        for (key, diagnostic) in object_diagnostics {
            match self.document_indices.get(&key) {
                _ if self.is_cascading_error(&key, &diagnostic) => {}
                Some(index) => diagnostics.push(self.build_diagnostic(*index, diagnostic)),
                None => diagnostics
                    .push(Diagnostic::without_position(format!("stored {key} in {}", key.namespace), diagnostic)),
            }
        }
        diagnostics.sort();
        diagnostics.dedup();
        diagnostics
    }

    /// Whether `diagnostic` may be only a consequence of an error that is already reported.
    fn is_cascading_error(&self, key: &Key, diagnostic: &FieldDiagnostic) -> bool {
        let list_invalid_pointers = |key: &Key| {
            self.document_indices.get(key).into_iter().flat_map(|index| &self.documents[*index].invalid_pointers)
        };
        let is_nested = |outer: &str, inner: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let overlaps = |other: &str| is_nested(other, &diagnostic.pointer) || is_nested(&diagnostic.pointer, other);
        (self.incomplete && (diagnostic.severity == Severity::Warning || diagnostic.is_dangling))
            || list_invalid_pointers(key).any(|pointer| overlaps(pointer))
            || (matches!(key.kind, Kind::Actor | Kind::ActorSet)
                && list_invalid_pointers(&Key::group(&key.namespace)).any(|pointer| {
                    let field = pointer.strip_prefix("/spec/defaults");
                    field.is_some_and(|field| overlaps(&format!("{}{field}", Object::blank(key).fields_pointer())))
                }))
    }
}
