//! How many brackets a YAML parser would have open at once, told in one pass.
//!
//! A `]` in quotes or in a comment closes nothing. Whether a `[` opens anything depends on the indentation around it,
//! so each is taken to, and the text after it is followed as the parser would read it between brackets.

#[derive(Clone, Copy)]
enum Place {
    Between,
    Plain,
    /// In plain text, where a `#` would start a comment.
    AfterSpace,
    /// In plain text, which a space would end.
    AfterColon,
    Anchor,
    Tag,
    /// `!<…>`
    FullTag,
    SingleQuotes,
    DoubleQuotes,
    Escape,
    Comment,
}

const PLACES: [Place; 11] = {
    use Place::*;
    [Between, Plain, AfterSpace, AfterColon, Anchor, Tag, FullTag, SingleQuotes, DoubleQuotes, Escape, Comment]
};

/// Never less than the true number.
pub fn most_open(yaml: &str) -> usize {
    // For each place, the most brackets that any reading which is there has open.
    let (mut open, mut most) = ([0; PLACES.len()], 0);
    for character in yaml.chars() {
        let mut next = [0; PLACES.len()];
        next[Place::Between as usize] = usize::from(matches!(character, '[' | '{'));
        for (place, count) in PLACES.into_iter().zip(open).filter(|(_, count)| *count > 0) {
            let (place, count) = step(place, count, character);
            next[place as usize] = next[place as usize].max(count);
        }
        (open, most) = (next, most.max(next[Place::Between as usize]));
    }
    most
}

fn step(place: Place, open: usize, character: char) -> (Place, usize) {
    use Place::*;
    let ends_line = matches!(character, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}');
    let is_space = ends_line || matches!(character, ' ' | '\t');
    let place = match (place, character) {
        (Comment, _) if ends_line => Between,
        (SingleQuotes, '\'') | (DoubleQuotes, '"') => Between,
        (DoubleQuotes, '\\') => Escape,
        (Escape, _) => DoubleQuotes,
        (Comment | SingleQuotes | DoubleQuotes, _) => place,
        (Between | AfterColon | Anchor | Tag | FullTag, _) if is_space => Between,
        (Tag, '<') => FullTag,
        (FullTag, '>') => Tag,
        (FullTag, _) => FullTag,
        (_, '[' | '{') => return (Between, open + 1),
        (_, ']' | '}') => return (Between, open - 1),
        (_, ',') | (Between | Anchor, '?' | ':') | (Between, '\u{feff}') => Between,
        (Between | AfterSpace, '#') => Comment,
        (Between, '\'') => SingleQuotes,
        (Between, '"') => DoubleQuotes,
        (Between, '&' | '*') => Anchor,
        (Between, '!') => Tag,
        (Anchor | Tag, _) => place,
        (_, ':') => AfterColon,
        _ if is_space => AfterSpace,
        _ => Plain,
    };
    (place, open)
}

#[cfg(test)]
mod tests {
    use super::most_open;

    #[test]
    fn a_bracket_that_is_only_text_closes_nothing() {
        for level in [r#"["]","#, "[']',", "[ # ]\n", r#"["\"]","#, "[!<]> a,", r#"[it's, "]","#, r#"{"a":"}",b: "#] {
            assert!(most_open(&level.repeat(200)) >= 200, "{level}");
        }
    }

    #[test]
    fn brackets_that_close_do_not_add_up() {
        let lines = "a: { b: \"it's\", c: [\"x\", 'y', z#1] } # don't [sic]\nd: see [1], \"[a](b)\" and ${var}\n";
        assert_eq!(most_open(&lines.repeat(500)), 2);
    }
}
