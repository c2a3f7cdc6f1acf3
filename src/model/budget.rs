//! What a run has spent on its model, and whether it may make another call. Pure.

use super::price::Tariff;
use crate::config::Limits;
use crate::error::{Error, Result};
use crate::event::Tokens;

/// On the low side, so that estimates of tokens are on the high side.
pub const BYTES_PER_TOKEN: usize = 3;
/// A call that could not afford a reply of this many tokens is not worth its prompt.
const SHORTEST_REPLY: u64 = 64;

/// The tokens of a prompt that the provider has not counted yet.
#[derive(Clone, Copy)]
pub struct Prompt {
    pub likely: u64,
    /// However dense its new text is.
    pub most: u64,
}

impl Prompt {
    /// `counted` tokens, and `bytes` more of text. No token is shorter than a byte.
    pub fn grown(counted: u64, bytes: usize) -> Self {
        let plus = |tokens: usize| counted.saturating_add(tokens as u64);
        Self { likely: plus(bytes / BYTES_PER_TOKEN), most: plus(bytes) }
    }
}

pub struct Budget {
    limits: Limits,
    tariff: Option<Tariff>,
    turns: u32,
    usd: f64,
    /// Of the calls whose cost is not known.
    unpriced_tokens: u64,
    /// What the provider said that the latest call cost.
    last_bill: Option<f64>,
}

impl Budget {
    pub fn new(limits: Limits, tariff: Option<Tariff>) -> Self {
        Self { limits, tariff, turns: 0, usd: 0.0, unpriced_tokens: 0, last_bill: None }
    }

    /// Gives the turn's number.
    pub fn count_turn(&mut self) -> u32 {
        self.turns += 1;
        self.turns
    }

    /// Gives the cost, where it is known. The provider's own bill goes before the table.
    pub fn charge(&mut self, tokens: Tokens, bill: Option<f64>) -> Option<f64> {
        self.last_bill = bill;
        let usd = bill.or(self.tariff.map(|tariff| tariff.usd(tokens)));
        match usd {
            Some(usd) => self.usd += usd,
            None => self.unpriced_tokens = self.unpriced_tokens.saturating_add(tokens.total()),
        }
        usd
    }

    /// Like `charge`, with a `fee` that is no part of the tokens' price. A bill has the fee in it.
    pub fn charge_search(&mut self, tokens: Tokens, bill: Option<f64>, fee: f64) -> Option<f64> {
        let (last_turn, fee) = (self.last_bill, if bill.is_some() { 0.0 } else { fee });
        let usd = self.charge(tokens, bill);
        (self.last_bill, self.usd) = (last_turn, self.usd + fee);
        usd.map(|usd| usd + fee)
    }

    /// How many tokens of reply are left to buy after `prompt`, or why no call may start.
    pub fn allowance(&self, prompt: Prompt) -> Result<u64> {
        let Limits { turns, usd, tokens, .. } = self.limits;
        let spent = |key: &str, message: String| {
            Error::failed(&format!("limit.{key}"), message).fix(format!("raise limits.{key} in skillgate.yml"))
        };
        let out_of_money = || {
            spent("usd", format!("the run has cost ${:.4}, and another call would pass its limit of ${usd}", self.usd))
        };
        if self.turns >= turns {
            return Err(spent("turns", format!("the model has not finished within the limit of {turns} turns")));
        }
        if let Some(tariff) = self.tariff {
            // A cache can be missed or lost at any call, so the prompt counts at its dearest.
            let (all, none) = (prompt.most, Tokens::default());
            let [uncached, written] = [Tokens { input: all, ..none }, Tokens { cache_write: all, ..none }];
            let left = usd - self.usd - tariff.usd(uncached).max(tariff.usd(written));
            let per_token = tariff.usd(Tokens { output: 1, ..uncached }) - tariff.usd(uncached);
            let affordable = (left / per_token) as u64;
            return if affordable < SHORTEST_REPLY { Err(out_of_money()) } else { Ok(affordable) };
        }
        if self.usd + self.last_bill.unwrap_or(0.0) >= usd {
            return Err(out_of_money());
        }
        match tokens.saturating_sub(self.unpriced_tokens).saturating_sub(prompt.likely) {
            left if left >= SHORTEST_REPLY => Ok(left),
            _ => {
                let used = self.unpriced_tokens;
                Err(spent(
                    "tokens",
                    format!("the run has used {used} tokens, and another call would pass its limit of {tokens}"),
                ))
            }
        }
    }
}
