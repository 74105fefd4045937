//! Objects of any kind, their keys, and the map that holds them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use macro_rules_attribute::apply;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::kinds::{DNS_LABEL, choice, is_default, manifest};
use crate::{
    ACTOR_SET_LABEL, ActorSetSpec, ActorSpec, CREATOR_ANNOTATION, GroupSpec, MergeSpec, RuntimeSpec, ScheduleSpec,
    TaskSpec,
};

pub const API_VERSION: &str = "castctl.dev/v1";
/// The mailbox address of the person who runs the team.
pub const USER: &str = "user";
/// The sender of castctl's own messages, and the name of its MCP server.
pub const CASTCTL: &str = "castctl";

#[apply(choice)]
#[derive(PartialOrd, Ord, Hash, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Kind {
    Group,
    Runtime,
    ActorSet,
    Actor,
    Schedule,
    Task,
    Merge,
}

impl Kind {
    pub const ALL: &[Kind] = <Kind as strum::VariantArray>::VARIANTS;
    /// The kinds that a manifest may have.
    pub const APPLICABLE: &[Kind] = Self::ALL.split_at(Self::Merge as usize).0;

    /// Whether its objects are records of work. They are numerous, are stored apart, and affect no other object's validity.
    pub fn is_work(self) -> bool {
        matches!(self, Self::Task | Self::Merge)
    }
}

/// Identifies one object. A Group's namespace is its own name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Key {
    pub namespace: String,
    pub kind: Kind,
    pub name: String,
}

impl Key {
    pub fn is_valid(&self) -> bool {
        crate::is_dns_label(&self.namespace) && crate::is_dns_label(&self.name)
    }

    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), kind, name: name.into() }
    }

    pub fn group(name: &str) -> Self {
        Self::new(Kind::Group, name, name)
    }

    pub fn actor(namespace: &str, name: &str) -> Self {
        Self::new(Kind::Actor, namespace, name)
    }

    pub fn task(namespace: &str, name: &str) -> Self {
        Self::new(Kind::Task, namespace, name)
    }

    pub fn merge(namespace: &str, name: &str) -> Self {
        Self::new(Kind::Merge, namespace, name)
    }

    /// The entries of `map` in one Group.
    pub fn range_in_namespace<'a, T>(
        map: &'a BTreeMap<Key, T>,
        group: &'a str,
    ) -> impl Iterator<Item = (&'a Key, &'a T)> {
        map.range(Self::new(Kind::Group, group, "")..).take_while(move |(key, _)| key.namespace == group)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

/// Whether `name` can name an object or a node.
pub fn is_dns_label(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=63).contains(&name.len()) && name.bytes().all(is_allowed) && name.trim_matches('-') == name
}

#[apply(manifest)]
#[schemars(extend("required" = ["name"]))]
/// The object's name and labels.
pub struct Metadata {
    /// A DNS label: up to 63 lower-case letters, digits and inner hyphens.
    #[schemars(regex(pattern = DNS_LABEL))]
    pub name: String,
    /// Its Group. Default: the only Group in this file, else `-n`, else the only Group in the input.
    #[schemars(regex(pattern = DNS_LABEL))]
    pub namespace: String,
    /// For selecting with `-l`.
    pub labels: BTreeMap<String, String>,
    /// Notes for people and other tools.
    pub annotations: BTreeMap<String, String>,
    /// Counts changes to the spec. Set by castctl.
    pub generation: u64,
    /// When it was first applied. Set by castctl.
    #[schemars(with = "Option<String>")]
    pub creation_timestamp: Option<jiff::Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "spec")]
pub enum Spec {
    Group(Box<GroupSpec>),
    Runtime(Box<RuntimeSpec>),
    ActorSet(Box<ActorSetSpec>),
    Actor(Box<ActorSpec>),
    Schedule(Box<ScheduleSpec>),
    Task(Box<TaskSpec>),
    Merge(Box<MergeSpec>),
}

/// The content of a file that a manifest names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FileContent {
    pub text: String,
    /// The file is not text, and `text` is its Base64.
    #[serde(skip_serializing_if = "is_default")]
    pub base64: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub executable: bool,
}

impl FileContent {
    pub fn decode_bytes(&self) -> Result<Cow<'_, [u8]>, base64::DecodeError> {
        if self.base64 { BASE64_STANDARD.decode(&self.text).map(Cow::Owned) } else { Ok(self.text.as_bytes().into()) }
    }
}

impl From<String> for FileContent {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

/// An object as it is stored: with its namespace, absolute paths, and the files that it names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Object {
    pub metadata: Metadata,
    #[serde(flatten)]
    pub spec: Spec,
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: BTreeMap<PathBuf, FileContent>,
    /// The file that applied it; none for standard input.
    pub origin: Option<PathBuf>,
    /// The source that it is synced from.
    pub source: Option<String>,
    /// `castctl suspend` has suspended it, whatever its spec says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspended: bool,
    /// Set on a node's local copy of a cluster object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub placement: Option<Placement>,
}

/// The cluster's placement and admission decision for an object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Placement {
    /// The node that has claimed it.
    pub node: Option<String>,
    /// The object is assigned to this node.
    #[serde(rename = "here")]
    pub is_local: bool,
    /// The actor moved here from another node, so any session that it saved on this node is stale.
    pub moved: bool,
    /// The validation error that blocks its launch.
    #[serde(rename = "refused")]
    pub admission_error: Option<String>,
}

pub type Objects = BTreeMap<Key, Arc<Object>>;

impl Object {
    pub fn new(metadata: Metadata, spec: Spec) -> Self {
        Self { metadata, spec, files: BTreeMap::new(), origin: None, source: None, suspended: false, placement: None }
    }

    /// An object with the name of `key` and an empty spec.
    pub fn blank(key: &Key) -> Self {
        let spec = match key.kind {
            Kind::Group => Spec::Group(Box::default()),
            Kind::Runtime => Spec::Runtime(Box::default()),
            Kind::ActorSet => Spec::ActorSet(Box::default()),
            Kind::Actor => Spec::Actor(Box::default()),
            Kind::Schedule => Spec::Schedule(Box::default()),
            Kind::Task => Spec::Task(Box::default()),
            Kind::Merge => Spec::Merge(Box::default()),
        };
        Self::new(Metadata { name: key.name.clone(), namespace: key.namespace.clone(), ..Metadata::default() }, spec)
    }

    /// Whether this is a cluster Actor that is not assigned to this node.
    pub fn is_remote(&self) -> bool {
        self.kind() == Kind::Actor && self.placement.as_ref().is_some_and(|placement| !placement.is_local)
    }

    pub fn kind(&self) -> Kind {
        match self.spec {
            Spec::Group(_) => Kind::Group,
            Spec::Runtime(_) => Kind::Runtime,
            Spec::ActorSet(_) => Kind::ActorSet,
            Spec::Actor(_) => Kind::Actor,
            Spec::Schedule(_) => Kind::Schedule,
            Spec::Task(_) => Kind::Task,
            Spec::Merge(_) => Kind::Merge,
        }
    }

    pub fn key(&self) -> Key {
        Key::new(self.kind(), &self.metadata.namespace, &self.metadata.name)
    }

    pub fn group(&self) -> Option<&GroupSpec> {
        if let Spec::Group(spec) = &self.spec { Some(spec) } else { None }
    }

    pub fn runtime(&self) -> Option<&RuntimeSpec> {
        if let Spec::Runtime(spec) = &self.spec { Some(spec) } else { None }
    }

    pub fn actor_set(&self) -> Option<&ActorSetSpec> {
        if let Spec::ActorSet(spec) = &self.spec { Some(spec) } else { None }
    }

    pub fn schedule(&self) -> Option<&ScheduleSpec> {
        if let Spec::Schedule(spec) = &self.spec { Some(spec) } else { None }
    }

    pub fn merge(&self) -> Option<&MergeSpec> {
        if let Spec::Merge(spec) = &self.spec { Some(spec) } else { None }
    }

    /// Why a cluster's object is invalid, if it is.
    pub fn get_admission_error(&self) -> Option<&String> {
        self.placement.as_ref()?.admission_error.as_ref()
    }

    /// The Actor fields that it holds: an Actor's spec, an ActorSet's template or a Group's defaults.
    pub fn actor_fields(&self) -> Option<&ActorSpec> {
        match &self.spec {
            Spec::Actor(spec) => Some(spec),
            Spec::ActorSet(spec) => Some(&spec.template.spec),
            Spec::Group(spec) => Some(&spec.defaults),
            Spec::Runtime(_) | Spec::Schedule(_) | Spec::Task(_) | Spec::Merge(_) => None,
        }
    }

    /// The Task fields that it holds: a Task's spec or a Schedule's template.
    pub fn task_fields(&self) -> Option<&TaskSpec> {
        match &self.spec {
            Spec::Task(spec) => Some(spec),
            Spec::Schedule(spec) => Some(&spec.task_template.spec),
            _ => None,
        }
    }

    /// The JSON pointer to [`Self::actor_fields`] or [`Self::task_fields`].
    pub fn fields_pointer(&self) -> &'static str {
        match self.kind() {
            Kind::Group => "/spec/defaults",
            Kind::ActorSet => "/spec/template/spec",
            Kind::Schedule => "/spec/taskTemplate/spec",
            Kind::Runtime | Kind::Actor | Kind::Task | Kind::Merge => "/spec",
        }
    }

    /// The name of the ActorSet that this Actor is a member of.
    pub fn get_set_name(&self) -> Option<&str> {
        self.metadata.labels.get(ACTOR_SET_LABEL).filter(|_| self.kind() == Kind::Actor).map(String::as_str)
    }

    /// The labels of an Actor, or of each member of an ActorSet.
    pub fn get_actor_labels(&self) -> Cow<'_, BTreeMap<String, String>> {
        let Some(spec) = self.actor_set() else { return Cow::Borrowed(&self.metadata.labels) };
        let mut labels = spec.template.metadata.labels.clone();
        labels.insert(ACTOR_SET_LABEL.into(), self.metadata.name.clone());
        Cow::Owned(labels)
    }

    /// Who created this Task with a command or a tool. The name is typed into terminals, so it must be valid.
    pub fn get_creator(&self) -> Option<&str> {
        self.metadata.annotations.get(CREATOR_ANNOTATION).map(String::as_str).filter(|name| is_dns_label(name))
    }

    /// The object as a manifest. Secret-looking literals are not masked yet.
    pub fn manifest(&self) -> Value {
        let mut manifest = json!({"apiVersion": API_VERSION, "kind": self.kind(), "metadata": self.metadata});
        manifest["spec"] = json!(self.spec)["spec"].take();
        manifest
    }
}
