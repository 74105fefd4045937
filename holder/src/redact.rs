//! Removes an agent's secrets from its output, also where a line break falls inside one.

use castctl_schema::mask::MASK;

/// What the screen model or a TUI may insert when it wraps a line: white space and box-drawing characters.
fn is_separator(character: char) -> bool {
    character.is_whitespace() || ('\u{2500}'..='\u{259f}').contains(&character)
}

#[derive(Default)]
pub(super) struct Redactor {
    /// The secret values, with separators removed.
    secrets: Vec<String>,
}

impl Redactor {
    pub fn new(secrets: &[String]) -> Self {
        let secrets = secrets.iter().map(|secret| secret.replace(is_separator, ""));
        Self { secrets: secrets.filter(|secret| !secret.is_empty()).collect() }
    }

    /// The length in bytes of the longest secret.
    pub fn max_length(&self) -> usize {
        self.secrets.iter().map(String::len).max().unwrap_or(0)
    }

    /// Returns `text` with each secret replaced by a mask. The line count is preserved.
    pub fn redact(&self, text: String) -> String {
        if self.secrets.is_empty() {
            return text;
        }
        let compact = text.replace(is_separator, "");
        let matches = self.secrets.iter().flat_map(|secret| compact.match_indices(secret.as_str()));
        let mut ranges: Vec<_> = matches.map(|(start, secret)| start..start + secret.len()).collect();
        if ranges.is_empty() {
            return text;
        }
        ranges.sort_unstable_by_key(|range| range.start);
        // Both offsets are in `compact`.
        let (mut ranges, mut offset, mut masked_until) = (ranges.into_iter().peekable(), 0, 0);
        let mut redacted = String::with_capacity(text.len());
        for character in text.chars() {
            let is_counted = !is_separator(character);
            while let Some(range) = ranges.next_if(|range| is_counted && range.start <= offset) {
                if range.start >= masked_until {
                    redacted += MASK;
                }
                masked_until = masked_until.max(range.end);
            }
            if offset >= masked_until || character == '\n' {
                redacted.push(character);
            }
            offset += if is_counted { character.len_utf8() } else { 0 };
        }
        redacted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapped_and_overlapping_secrets_are_masked() {
        let redactor = Redactor::new(&["sécret-one".into(), "one-and two".into()]);
        let redact = |text: &str| redactor.redact(text.into());
        assert_eq!(redact("│ a sécr │\n│ et-one b │"), "│ a ********\n b │");
        assert_eq!(redact("a sécret-one-and two b"), "a ******** b");
        assert_eq!(redact("sécret-on"), "sécret-on");
    }
}
