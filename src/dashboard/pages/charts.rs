//! Bar charts. The bars are SVG that stretches, and the labels are HTML that does not.

use jiff::Timestamp;
use maud::{Markup, html};

use super::parts;
use crate::history::{Entry, cost, duration};

const DAYS: usize = 30;
const RUNS: usize = 50;
const DAY: i64 = 24 * 60 * 60;

struct Bar {
    value: f64,
    tone: &'static str,
    label: String,
}

/// The days up to that of the latest run, in UTC.
pub fn cost_by_day(runs: &[&Entry]) -> Markup {
    let day = |run: &Entry| Some(run.started_at?.as_second().div_euclid(DAY));
    let first = runs.iter().filter_map(|run| day(run)).max().unwrap_or(0) - (DAYS as i64 - 1);
    let mut sums = [0.0; DAYS];
    for (day, usd) in runs.iter().filter_map(|run| Some((usize::try_from(day(run)? - first).ok()?, run.cost_usd?))) {
        sums[day] += usd;
    }
    let date = |index: usize| Timestamp::from_second((first + index as i64) * DAY).map(short_date).unwrap_or_default();
    let bar =
        |(index, value): (usize, f64)| Bar { value, tone: "live", label: format!("{}: {}", date(index), cost(value)) };
    let bars: Vec<_> = sums.into_iter().enumerate().map(bar).collect();
    let about = format!("{} in {DAYS} days", cost(sums.iter().sum()));
    chart("Cost by day", &about, &bars, cost, [date(0), date(DAYS - 1)], "No run in these days has a known cost.")
}

pub fn durations(runs: &[&Entry]) -> Markup {
    let mut timed: Vec<_> =
        runs.iter().filter_map(|run| Some((run, run.started_at?, run.millis?))).take(RUNS).collect();
    timed.reverse();
    let bars = timed.iter().map(|(run, time, millis)| Bar {
        value: *millis as f64,
        tone: parts::tone(run.status),
        label: format!("{}, {}: {}, {}", run.skill, parts::utc(*time), duration(*millis), run.status),
    });
    let ends = [timed.first(), timed.last()].map(|run| run.map(|(_, time, _)| short_date(*time)).unwrap_or_default());
    let about = format!("the latest {}, by status", timed.len());
    chart("Duration", &about, &Vec::from_iter(bars), |millis| duration(millis as u64), ends, "No run has ended yet.")
}

fn short_date(time: Timestamp) -> String {
    time.strftime("%b %-d").to_string()
}

fn chart(title: &str, about: &str, bars: &[Bar], unit: fn(f64) -> String, ends: [String; 2], if_empty: &str) -> Markup {
    let top = bars.iter().map(|bar| bar.value).fold(0.0, f64::max);
    // A few bars keep a sensible width, and stay by the latest date.
    let places = bars.len().max(DAYS);
    html! {
        figure.card.chart {
            figcaption { h2 { (title) } @if top > 0.0 { span.muted { (about) } } }
            @if top > 0.0 {
                div.plot {
                    div.scale aria-hidden="true" { span { (unit(top)) } span { (unit(top / 2.0)) } span { "0" } }
                    svg viewBox={ "0 0 " (places * 10) " 100" } preserveAspectRatio="none" role="img"
                        aria-label={ (title) ": " (about) ", at most " (unit(top)) } {
                        @for y in [0, 50, 100] { line x1="0" x2=(places * 10) y1=(y) y2=(y) {} }
                        @for (place, bar) in (places - bars.len()..).zip(bars).filter(|(_, bar)| bar.value > 0.0) {
                            @let height = (bar.value / top * 100.0).max(1.5);
                            rect.(bar.tone) x=(place * 10 + 1) width="7.5" y=(format!("{:.1}", 100.0 - height))
                                height=(format!("{height:.1}")) { title { (bar.label) } }
                        }
                    }
                    div.ends aria-hidden="true" { span { @if places == bars.len() { (ends[0]) } } span { (ends[1]) } }
                }
            } @else { p.muted { (if_empty) } }
        }
    }
}
