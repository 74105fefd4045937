//! Batch files as programs. `cmd.exe` interprets their arguments, so npm's shims are bypassed, and any other gets only
//! arguments that stay text.

use super::command_line::quote_argument;

/// The limit of `cmd.exe`.
const MAX_LINE_CHARS: usize = 8191;

/// What a shim that npm has written runs.
#[derive(Debug, PartialEq)]
pub struct NpmShim<'a> {
    /// The program of the target's `#!` line, and its flags. Empty if the target is an executable.
    pub interpreter: Vec<&'a str>,
    /// Relative to the shim's directory.
    pub target: &'a str,
}

/// None if `text` is any other batch file, or a shim that also sets variables.
pub fn parse_npm_shim(text: &str) -> Option<NpmShim<'_>> {
    const HEADER: [&str; 8] =
        ["@ECHO off", "GOTO start", ":find_dp0", "SET dp0=%~dp0", "EXIT /b", ":start", "SETLOCAL", "CALL :find_dp0"];
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let (last_line, setup) = lines.strip_prefix(&HEADER)?.split_last()?;
    let (prefix, rest) = last_line.strip_suffix("%*")?.rsplit_once(r#""%dp0%\"#)?;
    let interpreter = match setup {
        [] if prefix.is_empty() => Vec::new(),
        [_, _, ") ELSE (", program, .., ")"] => {
            let program = program.strip_prefix(r#"SET "_prog="#)?.strip_suffix('"')?;
            [program].into_iter().chain(prefix.split_once(r#""%_prog%""#)?.1.split_whitespace()).collect()
        }
        _ => return None,
    };
    Some(NpmShim { interpreter, target: rest.trim_end().strip_suffix('"')? })
}

/// The command line that has `cmd.exe` run a batch file. `words` are its path and its arguments. The error names an
/// argument only by its position, since it may be a secret.
pub fn build_batch_line(words: &[&str]) -> Result<String, String> {
    const ADVICE: &str = "name the program that the batch file runs instead";
    for (index, word) in words.iter().enumerate() {
        if let Some(c) = word.chars().find(|c| "\"%!".contains(*c) || (c.is_control() && *c != '\t')) {
            let part = if index == 0 { "its path".into() } else { format!("argument {index}") };
            return Err(format!("{part} contains {c:?}, which cmd.exe would interpret in a batch file; {ADVICE}"));
        }
    }
    let quoted: Vec<_> = words.iter().map(|word| quote_argument(word)).collect();
    let line = format!("cmd.exe /d /e:on /v:off /s /c \"{}\"", quoted.join(" "));
    if line.encode_utf16().count() > MAX_LINE_CHARS {
        return Err(format!("its arguments exceed the {MAX_LINE_CHARS} characters that cmd.exe takes; {ADVICE}"));
    }
    Ok(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// npm's `cmd-shim` wrote both, for a script with `#!/usr/bin/env -S node --no-warnings` and for an executable.
    const SCRIPT_SHIM: &str = include_str!("testdata/script.cmd");
    const EXECUTABLE_SHIM: &str = include_str!("testdata/executable.cmd");

    #[test]
    fn the_target_of_an_npm_shim_is_found() {
        let shim = NpmShim { interpreter: vec!["node", "--no-warnings"], target: r"..\agent\cli.js" };
        assert_eq!(parse_npm_shim(SCRIPT_SHIM), Some(shim));
        let shim = NpmShim { interpreter: Vec::new(), target: r"..\agent\agent.exe" };
        assert_eq!(parse_npm_shim(EXECUTABLE_SHIM), Some(shim));
    }

    #[test]
    fn a_shim_that_does_anything_else_is_not_bypassed() {
        for shim in [SCRIPT_SHIM, EXECUTABLE_SHIM] {
            assert_eq!(parse_npm_shim(&shim.replace("CALL :find_dp0", "CALL :find_dp0\r\n@SET A=1")), None);
        }
        assert_eq!(parse_npm_shim("@agent.exe %*"), None);
    }

    #[test]
    fn a_batch_file_gets_only_arguments_that_stay_text() {
        assert!(build_batch_line(&["a.cmd", "x & y ^ z"]).unwrap().ends_with(r#"/c ""a.cmd" "x & y ^ z"""#));
        for argument in ["\"", "%PATH%", "!PATH!", "a\nb", "a\rb"] {
            assert!(build_batch_line(&["a.cmd", argument]).unwrap_err().starts_with("argument 1 contains"));
        }
        assert!(build_batch_line(&["a.cmd", &"x".repeat(9000)]).unwrap_err().contains("8191"));
    }
}
