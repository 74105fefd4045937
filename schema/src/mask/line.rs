//! Masks a source line of a manifest for a diagnostic. The line need not parse, and its column positions are preserved.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::scan::{find_secrets, is_literal, is_secret_flag};
use super::{contains_secret, looks_secret};

fn replace_with_stars(text: &str) -> String {
    "*".repeat(text.chars().count())
}

/// Returns `line` with its secret-looking values replaced by asterisks. `previous_line` may end with the flag for the
/// first value in `line`.
pub fn mask_line(previous_line: &str, line: &str) -> String {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"[^\s"',\[\]{}]+"#).expect("valid pattern"));
    let mut previous = WORD.find_iter(previous_line).last().map_or("", |word| word.as_str()).to_owned();
    let is_list_value = is_secret_flag(&previous) && line.trim_start().starts_with("- ");
    if let Some((indent, value)) = line.split_once("- ").filter(|(_, value)| is_list_value && is_literal(value)) {
        return format!("{indent}- {}", replace_with_stars(value));
    }
    let mask_word = |word: &Captures| {
        let flag = std::mem::replace(&mut previous, word[0].into());
        let is_secret_url = word[0].contains("://") && contains_secret(&word[0]);
        let is_secret = is_secret_url || (is_secret_flag(&flag) && is_literal(&word[0]));
        if is_secret { replace_with_stars(&word[0]) } else { word[0].into() }
    };
    let mut masked = WORD.replace_all(line, mask_word).into_owned();
    for secret in find_secrets(&masked).into_iter().rev() {
        masked.replace_range(secret.range.clone(), &replace_with_stars(&masked[secret.range]));
    }
    mask_named_values(&masked)
}

fn mask_named_values(line: &str) -> String {
    static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"([\w.-]+)["']?\s*[:=]\s*"#).expect("valid pattern"));
    static VALUE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"^(?:"(?:\\.|[^"])*"?|'[^']*'?|[^{\[].*?(?:, |\}|$))"#).expect("valid pattern"));
    // Kubernetes writes a variable as `name` and `value`, and users may try that syntax here.
    let is_secret_name = |captures: &Captures| looks_secret(&captures[1]) || &captures[1] == "value";
    let Some(name) = NAME.captures_iter(line).find(is_secret_name) else { return line.into() };
    let (head, tail) = line.split_at(name.get_match().end());
    let end = VALUE.find(tail).map_or(0, |value| value.as_str().trim_end_matches([',', ' ', '}']).len());
    let stars = VALUE.replace(&tail[..end], |value: &Captures| replace_with_stars(&value[0]));
    format!("{head}{stars}{}", mask_named_values(&tail[end..]))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_secret_values_of_a_line_are_masked() {
        let mask_line = |line| super::mask_line("", line);
        assert_eq!(
            mask_line("  env: {A_KEY: s3, N: 1, B_TOKEN: \"x, y\"}"),
            "  env: {A_KEY: **, N: 1, B_TOKEN: ******}"
        );
        assert_eq!(mask_line("    GH_TOKEN: {fromEnv: X}"), "    GH_TOKEN: {fromEnv: X}");
        assert_eq!(mask_line("  - API_KEY=abc"), "  - API_KEY=***");
        assert_eq!(mask_line("DB: \"pg://u:pw@h/x\""), "DB: \"*************\"");
        assert_eq!(mask_line("args: [--password, abc, -v]"), "args: [--password, ***, -v]");
        assert_eq!(mask_line("A_TOKEN: {value: abc}"), "A_TOKEN: {value: ***}");
    }
}
