//! Reading usage from chat answers.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;
use spendgate_domain::price::Usage;

use crate::proxy::formats::{Progress, Step, StreamMeter, Summary, plausible};

#[derive(Deserialize)]
struct Reported {
    prompt_tokens: u64,
    completion_tokens: u64,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<PromptDetails>,
    /// DeepSeek's name for cache reads.
    prompt_cache_hit_tokens: Option<u64>,
}

#[derive(Default, Deserialize)]
struct PromptDetails {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

/// Usage is parsed apart from its answer, so that a malformed one means "not reported" and no more.
fn usage(raw: Option<&RawValue>) -> Option<Usage> {
    let reported: Reported = serde_json::from_str(raw?.get()).ok()?;
    let details = reported.prompt_tokens_details.unwrap_or_default();
    // xAI leaves reasoning out of `completion_tokens`, but not out of the total.
    let beyond_input = reported.total_tokens.unwrap_or(0).saturating_sub(reported.prompt_tokens);
    plausible(Usage {
        input: reported.prompt_tokens,
        cache_read: details.cached_tokens.or(reported.prompt_cache_hit_tokens).unwrap_or(0),
        cache_write: details.cache_write_tokens.unwrap_or(0),
        output: reported.completion_tokens.max(beyond_input),
    })
}

#[derive(Default, Deserialize)]
struct Status<'a> {
    #[serde(borrow)]
    usage: Option<&'a RawValue>,
    error: Option<IgnoredAny>,
}

pub fn summarise(body: &[u8]) -> serde_json::Result<Summary> {
    let status: Status = serde_json::from_slice(body)?;
    Ok(Summary { usage: usage(status.usage), is_error: status.error.is_some() })
}

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<&'a RawValue>,
    error: Option<IgnoredAny>,
    /// Where Groq reports usage.
    x_groq: Option<Status<'a>>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    finish_reason: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Option<&'a RawValue>,
    reasoning: Option<&'a RawValue>,
    reasoning_content: Option<&'a RawValue>,
    tool_calls: Option<&'a RawValue>,
    function_call: Option<&'a RawValue>,
}

impl Delta<'_> {
    /// Bytes as written, less the quotes or brackets, which is at least the number of tokens.
    fn output_bound(&self) -> u64 {
        let parts = [
            self.content,
            self.refusal,
            self.reasoning,
            self.reasoning_content,
            self.tool_calls,
            self.function_call,
        ];
        parts.into_iter().flatten().map(|raw| raw.get().len().saturating_sub(2) as u64).sum()
    }
}

pub struct ChunkMeter {
    client_wants_usage: bool,
    progress: Progress,
}

impl ChunkMeter {
    pub fn new(client_wants_usage: bool) -> Self {
        Self { client_wants_usage, progress: Progress::default() }
    }
}

impl StreamMeter for ChunkMeter {
    fn read(&mut self, data: &[u8]) -> Step {
        if data.trim_ascii() == b"[DONE]" {
            return Step::End;
        }
        let Ok(chunk) = serde_json::from_slice::<Chunk>(data) else {
            self.progress.unreported_output += data.len() as u64;
            return Step::Pass;
        };
        let choices = chunk.choices.unwrap_or_default();
        let output: u64 =
            choices.iter().filter_map(|choice| choice.delta.as_ref()).map(Delta::output_bound).sum();
        self.progress.unreported_output += output;
        self.progress.usage_is_final &= output == 0;

        // Some servers report a running total on every chunk.
        if let Some(usage) = usage(chunk.usage).or_else(|| usage(chunk.x_groq?.usage)) {
            let usage_is_final = choices.iter().all(|choice| choice.finish_reason.is_some());
            self.progress = Progress { usage: Some(usage), usage_is_final, unreported_output: 0 };
        }
        match chunk.error {
            Some(_) => Step::Error,
            None if choices.is_empty() && chunk.usage.is_some() && !self.client_wants_usage => Step::Hide,
            None => Step::Pass,
        }
    }

    fn progress(&self) -> Progress {
        self.progress
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(usage: Value) -> Option<Usage> {
        summarise(json!({"usage": usage}).to_string().as_bytes()).unwrap().usage
    }

    #[test]
    fn reasoning_is_counted_once_wherever_it_is_reported() {
        let inside = json!({"prompt_tokens": 10, "completion_tokens": 50, "total_tokens": 60});
        let outside = json!({"prompt_tokens": 10, "completion_tokens": 20, "total_tokens": 60});
        assert_eq!([read(inside).unwrap().output, read(outside).unwrap().output], [50, 50]);
    }

    #[test]
    fn impossible_usage_is_no_usage() {
        for (input, output) in [
            (json!(0), json!(0)),
            (json!(-5), json!(9)),
            (json!(1), json!(u64::MAX)),
            (json!(1), json!(null)),
        ] {
            assert_eq!(read(json!({"prompt_tokens": input, "completion_tokens": output})), None);
        }
    }

    #[test]
    fn a_running_total_is_not_final_and_later_output_is_bounded() {
        let mut meter = ChunkMeter::new(false);
        let usage = json!({"prompt_tokens": 10, "completion_tokens": 3});
        let chunks = [
            json!({"choices": [{"delta": {"content": "One"}}], "usage": usage}),
            json!({"choices": [{"delta": {"content": " two"}}]}),
        ];
        assert_eq!(chunks.map(|chunk| meter.read(chunk.to_string().as_bytes())), [Step::Pass; 2]);
        let usage = Some(Usage { input: 10, output: 3, ..Usage::default() });
        assert_eq!(meter.progress(), Progress { usage, usage_is_final: false, unreported_output: 4 });
    }

    #[test]
    fn an_opening_chunk_with_no_choices_is_not_mistaken_for_usage() {
        assert_eq!(ChunkMeter::new(false).read(br#"{"choices":[],"prompt_filter_results":[]}"#), Step::Pass);
    }
}
