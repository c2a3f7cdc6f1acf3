//! What a model costs, and how much it holds.

use crate::config::{Config, ModelName, Price};
use crate::event::Tokens;

/// Plain columns, so that a run parses one line of it.
const TABLE: &str = include_str!("prices.txt");

#[derive(Clone, Copy, Debug, Default)]
pub struct Tariff {
    pub price: Price,
    /// The most tokens that it can write in one reply.
    pub longest_reply: Option<u64>,
    surcharge: Option<Surcharge>,
}

/// Factors on the rates of a request whose prompt is over `above` tokens.
#[derive(Clone, Copy, Debug)]
struct Surcharge {
    above: u64,
    input: f64,
    output: f64,
}

impl Tariff {
    pub fn of(model: &ModelName, config: &Config) -> Option<Self> {
        let listed = listed(model);
        let Some(own) = config.prices.get(model) else { return listed };
        let listed = listed.unwrap_or_default();
        Some(Self { price: Price { context: own.context.or(listed.price.context), ..*own }, surcharge: None, ..listed })
    }

    pub fn usd(&self, tokens: Tokens) -> f64 {
        let Price { input, output, cache_read, cache_write, .. } = self.price;
        let prompt = tokens.input as f64 * input
            + tokens.cache_read as f64 * cache_read.unwrap_or(input)
            + tokens.cache_write as f64 * cache_write.unwrap_or(input);
        let surcharge =
            self.surcharge.filter(|surcharge| tokens.total().saturating_sub(tokens.output) > surcharge.above);
        let (on_input, on_output) = surcharge.map_or((1.0, 1.0), |surcharge| (surcharge.input, surcharge.output));
        (prompt * on_input + tokens.output as f64 * output * on_output) / 1e6
    }
}

fn listed(model: &ModelName) -> Option<Tariff> {
    // OpenRouter passes on the makers' prices, and writes Claude's versions with a dot.
    let name = match model.provider.as_str() {
        "openrouter" if model.name.starts_with("anthropic/") => model.name.replace('.', "-"),
        "openrouter" => model.name.clone(),
        _ => model.to_string(),
    };
    let mut rows = TABLE.lines().filter_map(|line| line.split_once(' '));
    let (_, columns) = rows.find(|(listed, _)| name.strip_prefix(listed).is_some_and(is_nothing_or_a_date))?;
    parse(columns)
}

/// A snapshot, like `-20251001` or `-2026-04-23`, costs what its model does.
fn is_nothing_or_a_date(suffix: &str) -> bool {
    suffix.is_empty() || suffix.strip_prefix('-').is_some_and(|date| date.parse::<jiff::civil::Date>().is_ok())
}

fn parse(columns: &str) -> Option<Tariff> {
    let numbers: Vec<f64> = columns.split_whitespace().map(|number| number.parse().ok()).collect::<Option<_>>()?;
    let (&[input, output, cache_read, cache_write, context, reply], rest) = numbers.split_first_chunk()?;
    let surcharge = match *rest {
        [] => None,
        [above, input, output] => Some(Surcharge { above: above as u64, input, output }),
        _ => return None,
    };
    let (cache_read, cache_write, context) = (Some(cache_read), Some(cache_write), Some(context as u64));
    let price = Price { input, output, cache_read, cache_write, context };
    Some(Tariff { price, longest_reply: Some(reply as u64), surcharge })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn input_rate(model: &str) -> Option<f64> {
        listed(&model.parse().unwrap()).map(|tariff| tariff.price.input)
    }

    #[test]
    fn every_row_of_the_table_can_be_found() {
        for line in TABLE.lines().filter(|line| !line.starts_with('#')) {
            assert!(input_rate(line.split(' ').next().unwrap()).is_some(), "{line}");
        }
    }

    #[test]
    fn a_snapshot_has_its_models_price_and_a_namesake_has_none() {
        assert_eq!(input_rate("anthropic/claude-haiku-4-5-20251001"), Some(1.0));
        assert_eq!(input_rate("openai/gpt-5.5-2026-04-23"), Some(5.0));
        assert_eq!(input_rate("openrouter/anthropic/claude-opus-5.5"), Some(4.0));
        assert_eq!(input_rate("openai/gpt-5.5-pro"), None);
        assert_eq!(input_rate("anthropic/claude-opus-5-9"), None);
        assert_eq!(input_rate("local/gpt-5.5"), None);
    }
}
