//! Roles, subagents and skills, with the text of their files.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use super::skill::{collect_skill_files, get_skill_name};
use super::{GroupResolver, LoadedSubagent};
use crate::{FileContent, Key, Kind, Object, Objects, Skill, Subagent, yaml};

/// The front matter of a Markdown file, which may be empty, and the rest.
pub(crate) fn split_front_matter(content: &str) -> (&str, &str) {
    let after_delimiter = content.split_once('\n').filter(|(first_line, _)| first_line.trim_end() == "---");
    after_delimiter.and_then(|(_, rest)| rest.split_once("\n---")).unwrap_or(("", content))
}

/// Agent CLIs take a value that is not valid YAML, as in `description: Use when: tests fail`, as text.
fn parse_front_matter(front_matter: &str) -> Value {
    let quote_invalid_value = |line: &str| match line.split_once(": ") {
        Some((key, value)) if !key.contains(' ') && yaml::from_str::<Value>(line).is_err() => {
            format!("{key}: {}\n", Value::from(value.trim()))
        }
        _ => format!("{line}\n"),
    };
    yaml::from_str(front_matter)
        .or_else(|_| yaml::from_str(&front_matter.lines().map(quote_invalid_value).collect::<String>()))
        .unwrap_or_default()
}

pub(crate) fn load_subagent(subagent: &Subagent, files: &BTreeMap<PathBuf, FileContent>) -> LoadedSubagent {
    let stored = subagent.file.as_ref().and_then(|path| Some(files.get(path)?.text.clone()));
    let content = stored.or_else(|| subagent.content.clone()).unwrap_or_default();
    let (front_matter, prompt) = split_front_matter(&content);
    let front_matter = parse_front_matter(front_matter);
    let field = |name: &str| front_matter[name].as_str().map(String::from);
    let stem = || Some(subagent.file.as_ref()?.file_stem()?.to_string_lossy().into_owned());
    let name = subagent.name.clone().or_else(|| field("name")).or_else(stem).unwrap_or_default();
    LoadedSubagent {
        description: field("description").unwrap_or_else(|| name.clone()),
        name,
        prompt: prompt.trim().into(),
        content,
    }
}

/// Returns the object at `key` with the content of its files in place of their paths.
pub fn inline_object_files(objects: &Objects, key: &Key) -> Object {
    let mut object = Object::clone(&objects[key]);
    let (resolver, files) = (GroupResolver::new(objects, &key.namespace), std::mem::take(&mut object.files));
    let spec = match &mut object.spec {
        crate::Spec::Actor(spec) => &mut **spec,
        crate::Spec::Group(spec) => &mut spec.defaults,
        crate::Spec::ActorSet(spec) => &mut spec.template.spec,
        crate::Spec::Runtime(_) | crate::Spec::Schedule(_) | crate::Spec::Task(_) | crate::Spec::Merge(_) => {
            return object;
        }
    };
    let role_files = spec.role_files.take();
    // `role` and `roleFiles` are inherited separately, so an actor that sets only one must include the inherited value
    // of the other.
    let full_role = match resolver.filter(|_| key.kind != Kind::Group) {
        Some(resolver) => resolver.build_role(&objects[key], &resolver.merge_fields(&objects[key])),
        None => join_role(spec.role.as_ref(), role_files.as_deref(), &files),
    };
    spec.role = (spec.role.is_some() || role_files.is_some()).then_some(full_role);
    for subagent in spec.subagents.iter_mut().flatten() {
        let LoadedSubagent { name, content, .. } = load_subagent(subagent, &files);
        *subagent = Subagent { file: None, name: Some(name), content: Some(content) };
    }
    for skill in spec.skills.iter_mut().flatten() {
        let (name, files) = (get_skill_name(skill), collect_skill_files(skill, &files));
        *skill = Skill { name: Some(name), ..Skill::default() };
        for (path, file) in files {
            let path = castctl_conventions::to_slash(&path);
            skill.executables.extend(file.executable.then(|| path.clone()));
            Arc::make_mut(if file.base64 { &mut skill.binary_files } else { &mut skill.files }).insert(path, file.text);
        }
    }
    object
}

pub(super) fn join_role(
    role: Option<&String>,
    paths: Option<&[PathBuf]>,
    files: &BTreeMap<PathBuf, FileContent>,
) -> String {
    let texts = paths.into_iter().flatten().filter_map(|path| Some(&files.get(path)?.text));
    role.into_iter().chain(texts).map(|text| text.trim()).collect::<Vec<_>>().join("\n\n")
}
