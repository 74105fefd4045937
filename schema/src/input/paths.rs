//! Makes an object's paths absolute, and reads the role, subagent and skill files that it names.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use castctl_conventions::{has_executable_bit, is_path};

use super::Boundary;
use super::files::{read_bytes, read_file, walk};
use crate::diagnostic::FieldDiagnostic;
use crate::{FileContent, MAX_PROMPT_BYTES, Object, Spec, TaskSpec};

const MAX_TEXT_BYTES: u64 = 1 << 20;
const MAX_SKILL_BYTES: u64 = 16 << 20;

/// What tools leave in a skill's directory, and is no part of the skill.
fn is_tool_artifact(name: &str) -> bool {
    [".git", ".venv", ".DS_Store"].contains(&name)
        || name.starts_with(".#")
        || (name.starts_with('.') && Path::new(name).extension() == Some("swp".as_ref()))
}

fn make_absolute(path: &mut PathBuf, directory: &Path) {
    let home_path = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    *path = path_clean::clean(home_path.unwrap_or_else(|| directory.join(&path)));
}

/// How to treat a leading `~` in a path that an actor uses. In the path of a file that is read here, it is always
/// expanded.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Tilde {
    #[default]
    Expanded,
    /// Left for the machine that runs the actor to expand.
    Kept,
}

impl Tilde {
    fn resolve_path(self, path: &mut PathBuf, directory: &Path) {
        if self == Self::Expanded || !path.starts_with("~") {
            make_absolute(path, directory);
        }
    }

    /// `program` is a path if it contains a separator, and otherwise a name to look up on PATH.
    fn resolve_program(self, program: &mut String, directory: &Path) {
        if is_path(program) && !Path::new(program).has_root() && !program.starts_with('$') {
            let mut path = PathBuf::from(&program);
            self.resolve_path(&mut path, directory);
            *program = path.to_string_lossy().into_owned();
        }
    }
}

fn build_read_error(pointer: String, path: &Path, error: &io::Error) -> FieldDiagnostic {
    let message = format!("cannot read {}: {error}", path.display());
    FieldDiagnostic::error(pointer, message, "paths are relative to the file that holds them")
}

/// Replaces `promptFile` with its text, so that a Task is the same from every checkout.
fn inline_prompt(spec: &mut TaskSpec, pointer: &str, directory: &Path, boundary: &Boundary) -> Option<FieldDiagnostic> {
    let mut path = spec.prompt_file.clone().filter(|_| spec.prompt.is_none())?;
    make_absolute(&mut path, directory);
    match boundary.check_path(&path).and_then(|()| read_file(&path, MAX_PROMPT_BYTES as u64)) {
        Ok(text) => (spec.prompt, spec.prompt_file) = (Some(text), None),
        Err(error) => return Some(build_read_error(format!("{pointer}/promptFile"), &path, &error)),
    }
    None
}

pub(super) fn resolve(
    object: &mut Object,
    directory: &Path,
    work_base: &Path,
    tilde: Tilde,
    boundary: &Boundary,
    diagnostics: &mut Vec<FieldDiagnostic>,
) {
    let base_pointer = object.fields_pointer();
    let (mut secrets, mut programs) = (Vec::new(), Vec::new());
    let spec = match &mut object.spec {
        Spec::Merge(_) => return,
        Spec::Runtime(spec) => {
            return spec.binary.iter_mut().for_each(|binary| tilde.resolve_program(binary, directory));
        }
        Spec::Task(spec) => return diagnostics.extend(inline_prompt(spec, base_pointer, directory, boundary)),
        Spec::Schedule(spec) => {
            return diagnostics.extend(inline_prompt(&mut spec.task_template.spec, base_pointer, directory, boundary));
        }
        Spec::Actor(spec) => &mut **spec,
        Spec::ActorSet(spec) => &mut spec.template.spec,
        Spec::Group(spec) => {
            tilde.resolve_path(spec.workspace.get_or_insert_default(), work_base);
            for notification in &mut spec.notifications {
                programs.push(notification.command.iter_mut().flatten().next());
                secrets.extend(notification.webhook.as_mut().and_then(|webhook| webhook.url_from.as_mut()));
            }
            secrets.extend(spec.telegram.as_mut().map(|telegram| &mut telegram.token));
            programs.push(select_home_program(spec.merge.as_mut().and_then(|policy| policy.check.as_mut())));
            &mut spec.defaults
        }
    };
    spec.workdir.iter_mut().for_each(|workdir| tilde.resolve_path(workdir, work_base));
    programs.push(spec.command.iter_mut().flatten().next());
    programs.push(select_home_program(spec.worktree.setup.as_mut()));
    for secret in spec.secret_env.values_mut().chain(secrets) {
        secret.from_file.iter_mut().for_each(|path| tilde.resolve_path(path, directory));
        programs.push(secret.from_command.iter_mut().flatten().next());
    }
    programs.extend(spec.mcp_servers.values_mut().map(|server| server.command.as_mut()));
    programs.into_iter().flatten().for_each(|program| tilde.resolve_program(program, directory));

    let mut load = |pointer: String, path: Option<&mut PathBuf>, read: fn(&Path, &Boundary) -> io::Result<Files>| {
        let Some(path) = path else { return };
        make_absolute(path, directory);
        match read(path, boundary) {
            Ok(files) => object.files.extend(files),
            Err(error) => diagnostics.push(build_read_error(format!("{base_pointer}/{pointer}"), path, &error)),
        }
    };
    for (i, path) in spec.role_files.iter_mut().flatten().enumerate() {
        load(format!("roleFiles/{i}"), Some(path), read_document);
    }
    for (i, subagent) in spec.subagents.iter_mut().flatten().enumerate() {
        load(format!("subagents/{i}/file"), subagent.file.as_mut(), read_document);
    }
    for (i, skill) in spec.skills.iter_mut().flatten().enumerate() {
        load(format!("skills/{i}/path"), skill.path.as_mut(), read_skill);
    }
}

/// The program of `argv`, if it starts with `~`. Any other relative path is in the checkout that the command runs in.
fn select_home_program(argv: Option<&mut Vec<String>>) -> Option<&mut String> {
    argv?.first_mut().filter(|program| program.starts_with('~'))
}

/// Whether any path in `object` depends on the directory that it is read in. `object` must name no files to read.
pub(super) fn is_relative(object: &Object) -> bool {
    let (mut resolved, directory) = (object.clone(), Path::new("/"));
    resolve(&mut resolved, directory, directory, Tilde::Kept, &Boundary::default(), &mut Vec::new());
    // Paths compare by their components, so normalising an absolute path changes it only if it contains `..`.
    resolved.spec != object.spec
}

type Files = BTreeMap<PathBuf, FileContent>;

fn read_document(path: &Path, boundary: &Boundary) -> io::Result<Files> {
    boundary.check_path(path)?;
    Ok([(path.into(), read_file(path, MAX_TEXT_BYTES)?.into())].into())
}

fn read_skill(directory: &Path, boundary: &Boundary) -> io::Result<Files> {
    boundary.check_path(directory)?;
    if !directory.metadata()?.is_dir() || !directory.join("SKILL.md").is_file() {
        return Err(io::Error::other("it is not a directory with a SKILL.md"));
    }
    let (mut files, mut total_bytes) = (Files::new(), 0);
    for path in walk(directory, boundary, is_tool_artifact) {
        let path = path?;
        boundary.check_path(&path)?;
        let file = File::open(&path)?;
        let executable = has_executable_bit(&file.metadata()?);
        let bytes = read_bytes(file, MAX_SKILL_BYTES)?;
        total_bytes += (bytes.len() + path.as_os_str().len()) as u64;
        if total_bytes > MAX_SKILL_BYTES {
            return Err(io::Error::other(format!("it is larger than {} MiB", MAX_SKILL_BYTES >> 20)));
        }
        let (text, base64) =
            String::from_utf8(bytes).map_or_else(|it| (BASE64_STANDARD.encode(it.as_bytes()), true), |it| (it, false));
        files.insert(path, FileContent { text, base64, executable });
    }
    files.extend(read_document(&directory.join("SKILL.md"), boundary)?);
    Ok(files)
}
