use std::process::ExitCode;

use anyhow::ensure;
use castctl_api::backend::InputPurpose;
use castctl_api::documents::DiagnosticDocument;
use castctl_conventions::canonicalize;
use castctl_schema::diagnostic::Diagnostic;
use castctl_schema::text::format_count;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Client, Outcome, SUCCESS};
use crate::manifests::{self, Files};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = examples!("castctl validate -f team.yaml", "castctl validate -f teams/ --strict"))]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// The format of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// Annotations for GitHub Actions
    Github,
    /// SARIF 2.1.0, for code scanning
    Sarif,
}

/// A workflow command. Nothing in a manifest can end it or start another.
fn to_github(diagnostic: &Diagnostic) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let file = data(&to_repository_path(&diagnostic.file)).replace(':', "%3A").replace(',', "%2C");
    let location = diagnostic.position.map(|at| format!(",line={},col={}", at.line, at.column)).unwrap_or_default();
    format!(
        "::{} file={file}{location}::{}",
        diagnostic.severity,
        data(&format!("{}\n{}", diagnostic.message, diagnostic.help))
    )
}

/// GitHub matches a finding to a file by its path from the repository's root. Outside a repository, it is `file`.
fn to_repository_path(file: &str) -> String {
    let find_relative_path = || {
        let path = canonicalize(file).ok()?;
        let root = castctl_platform::files::find_work_tree_root(&path)?;
        Some(castctl_conventions::to_slash(path.strip_prefix(root).ok()?))
    };
    find_relative_path().unwrap_or_else(|| file.trim_start_matches("./").into())
}

fn to_sarif(diagnostics: &[Diagnostic]) -> Value {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    let result = |it: &Diagnostic| {
        let uri = utf8_percent_encode(&to_repository_path(&it.file), RESERVED).to_string();
        let region =
            it.position.map_or(json!({"startLine": 1}), |at| json!({"startLine": at.line, "startColumn": at.column}));
        let location = json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}});
        json!({"ruleId": "manifest", "level": it.severity, "message": {"text": format!("{}; {}", it.message, it.help)}, "locations": [location]})
    };
    let driver = json!({"name": "castctl", "version": env!("CARGO_PKG_VERSION"), "rules": [{"id": "manifest"}]});
    let run = json!({"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": diagnostics.iter().map(result).collect::<Value>()});
    json!({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]})
}

pub async fn run(args: Args, client: &Client) -> Outcome {
    // The process ends next, so dropping it would only cost time.
    let input = std::mem::ManuallyDrop::new(
        client.read_input(&args.files.files, client.namespace(), InputPurpose::Validate).await?,
    );
    let diagnostics = input.validate();
    ensure!(!input.objects.is_empty() || !diagnostics.is_empty(), "the input holds no objects");
    let valid = !diagnostics.iter().any(|diagnostic| args.strict || diagnostic.is_error());
    match args.output {
        Format::Text => {}
        Format::Json => {
            output::print_json(
                &json!({"valid": valid, "diagnostics": diagnostics.iter().map(DiagnosticDocument::from).collect::<Vec<_>>()}),
                true,
            );
        }
        Format::Github => diagnostics.iter().for_each(|diagnostic| print_stdout!("{}", to_github(diagnostic))),
        Format::Sarif => output::print_json(&to_sarif(&diagnostics), true),
    }
    if args.output != Format::Text {
        return Ok(ExitCode::from(u8::from(!valid)));
    }
    manifests::report_diagnostics(&diagnostics)?;
    ensure!(valid, "the input has {}, and --strict is set", format_count(diagnostics.len(), "warning"));
    print_stdout!("valid: {}", format_count(input.objects.len(), "object"));
    SUCCESS
}
