//! A reply, for a recording or from one.

use serde_json::json;

use super::reply::{self, Call, Reply, Stop, Usage};
use crate::error::Result;
use crate::event::{Asked, Said};
use crate::scope::Playback;

pub fn said(reply: &Reply) -> Said {
    let asked = |call: &Call| Asked {
        tool: call.name.clone(),
        input: call.input.clone().unwrap_or_default(),
        malformed: call.input.clone().err(),
    };
    let stop = match reply.stop {
        Stop::Finished => "end_turn",
        Stop::ToolUse => "tool_use",
        Stop::Cut => "max_tokens",
        Stop::Paused => "pause_turn",
        Stop::ContextFull => "model_context_window_exceeded",
        Stop::Refused => "refusal",
        Stop::Unknown => "unknown",
    };
    Said { text: reply.text.clone(), calls: reply.calls.iter().map(asked).collect(), stop: stop.to_owned() }
}

pub fn play(playback: &dyn Playback) -> Result<(Reply, Usage)> {
    let (said, tokens, usd) = playback.turn()?;
    // It goes to no provider: only its size counts.
    let message = json!(said).to_string();
    let call = |(index, asked): (usize, Asked)| Call {
        id: format!("call_{index}"),
        name: asked.tool,
        input: asked.malformed.map_or(Ok(asked.input), Err),
    };
    let reply = Reply {
        text: said.text,
        calls: said.calls.into_iter().enumerate().map(call).collect(),
        stop: Stop::of(&said.stop).unwrap_or(Stop::Unknown),
        reason: said.stop,
        said: reply::Said { message, unsigned: None },
    };
    Ok((reply, Usage { tokens, usd }))
}
