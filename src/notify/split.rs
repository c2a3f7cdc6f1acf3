//! Cuts spans into parts that fit. Pure. It cuts text before it is rendered, so never inside an escape or a tag.

use super::spans::Span;

/// Telegram drops a message's entities after the hundredth.
const MAX_MARKS: usize = 100;

/// `cost` is the room that a span takes, as the channel counts it. A span of one character must fit in `limit`.
pub fn split(spans: &[Span], limit: usize, cost: impl Fn(&Span) -> usize) -> Vec<Vec<Span>> {
    let (mut parts, mut part, mut used, mut marks) = (Vec::new(), Vec::new(), 0, 0);
    for span in spans {
        let piece = |text: &str| Span { text: text.to_owned(), style: span.style.clone() };
        let mut rest = span.text.as_str();
        while !rest.is_empty() {
            let has_marks = marks + marks_of(span) <= MAX_MARKS;
            let fits = |text: &str| has_marks && used + cost(&piece(text)) <= limit;
            let (head, tail) = match fits(rest) {
                true => (rest, ""),
                false => cut(rest, longest(rest, fits), !part.is_empty(), span.style == Default::default()),
            };
            if !head.is_empty() {
                (used, marks) = (used + cost(&piece(head)), marks + marks_of(span));
                part.push(piece(head));
            }
            if !tail.is_empty() {
                parts.push(std::mem::take(&mut part));
                (used, marks) = (0, 0);
            }
            rest = tail;
        }
    }
    parts.push(part);
    parts.retain(|part| part.iter().any(|span| !span.text.trim().is_empty()));
    parts
}

fn marks_of(Span { style, .. }: &Span) -> usize {
    [style.bold, style.italic, style.strike, style.code, style.block, style.link.is_some()]
        .map(usize::from)
        .iter()
        .sum()
}

/// The length of the longest start of `text` that fits.
fn longest(text: &str, fits: impl Fn(&str) -> bool) -> usize {
    let ends: Vec<_> = text.char_indices().skip(1).map(|(end, _)| end).collect();
    ends[..ends.partition_point(|end| fits(&text[..*end]))].last().copied().unwrap_or(0)
}

/// At a line's end if there is one within `room`, or else at a space. Styled text rather moves to the next part whole.
fn cut(text: &str, room: usize, can_wait: bool, is_plain: bool) -> (&str, &str) {
    match (text[..room].rfind('\n'), text[..room].rfind(' ')) {
        (Some(line_end), _) => (&text[..line_end], &text[line_end + 1..]),
        (_, Some(space)) if is_plain || !can_wait => text.split_at(space + 1),
        _ if can_wait => ("", text),
        _ => text.split_at(room.max(text.ceil_char_boundary(1))),
    }
}
