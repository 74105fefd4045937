//! The command line of a Windows process, which is one string that the C runtime splits.

/// `argument` in quotes. Backslashes are doubled only before a quote.
pub fn quote_argument(argument: &str) -> String {
    let (mut quoted, mut backslash_count) = (String::from('"'), 0);
    for c in argument.chars() {
        if c == '"' {
            quoted += &"\\".repeat(backslash_count + 1);
        }
        backslash_count = if c == '\\' { backslash_count + 1 } else { 0 };
        quoted.push(c);
    }
    quoted + &"\\".repeat(backslash_count) + "\""
}

/// A word without quotes keeps none, since `cmd /c` and some other programs do not accept a quoted flag.
pub fn join_arguments<'a>(arguments: impl IntoIterator<Item = &'a str>) -> String {
    let is_plain = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || r"\/:._-".contains(c));
    let words = arguments.into_iter().map(|word| if is_plain(word) { word.into() } else { quote_argument(word) });
    words.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_the_backslashes_before_them_are_escaped() {
        let line = join_arguments(["/c", "", "a b", r#"a"b"#, r#"a\"b"#, r"C:\a b\", r"a\\b", "*", "a\nb"]);
        assert_eq!(line, concat!(r#"/c "" "a b" "a\"b" "a\\\"b" "C:\a b\\" a\\b "*" "a"#, "\nb\""));
    }
}
