//! Adding up what a request will make the model read. No tokenizer makes more tokens than a text has bytes.

use spendgate_domain::{admission::Call, config::InputKind, input::Invalid, refusal::Objection};

use crate::proxy::{cursor::Cursor, json::Node};

/// Margins for what chat templates add: a preamble, each message's markers, and instructions for using tools.
const TOKENS_PER_CALL: u64 = 56;
const TOKENS_PER_MESSAGE: u64 = 12;
const TOKENS_FOR_TOOL_USE: u64 = 600;
/// Quotes, separators and indentation, where JSON is written into the prompt.
const TOKENS_PER_JSON_VALUE: u64 = 6;

pub struct Gauge {
    pub call: Call,
}

impl Gauge {
    pub fn new(model: &str) -> Self {
        Self {
            call: Call { model: model.into(), text_tokens: TOKENS_PER_CALL, choices: 1, ..Call::default() },
        }
    }

    pub fn text(&mut self, text: &str) {
        self.call.input_chars += text.chars().count() as u64;
        self.call.text_tokens += text.len() as u64;
    }

    pub fn message(&mut self) {
        self.call.text_tokens += TOKENS_PER_MESSAGE;
    }

    pub fn tool_use(&mut self) {
        self.call.text_tokens += TOKENS_FOR_TOOL_USE;
    }

    /// JSON that the model reads as it stands, such as a schema: its keys count as well as its values.
    pub fn json(&mut self, node: &Node) {
        self.call.text_tokens += TOKENS_PER_JSON_VALUE;
        match node {
            Node::Null => self.text("null"),
            Node::Flag(flag) => self.text(if *flag { "true" } else { "false" }),
            Node::Number(number) => self.text(&number.to_string()),
            Node::Text(text) => self.text(text),
            Node::List(items) => items.iter().for_each(|item| self.json(item)),
            Node::Object(fields) => fields.iter().for_each(|(name, value)| {
                self.text(name);
                self.json(value);
            }),
        }
    }

    pub fn image(&mut self, at: &Cursor) {
        self.call.images += 1;
        if self.call.images == 1 {
            self.doubt(at, Objection::NotInPlan(InputKind::Images));
        }
    }

    /// Of several spellings of the output cap, the lowest is what the client meant to allow.
    pub fn output_cap(&mut self, at: &Cursor) -> Result<(), Invalid> {
        self.call.asked_output = Some(at.positive_count()?.min(self.call.asked_output.unwrap_or(u64::MAX)));
        Ok(())
    }

    /// A top-level field that we do not know. If the operator allows it, the model may read it.
    pub fn extra(&mut self, at: &Cursor) {
        self.json(at.node);
        self.doubt(at, Objection::NotInExtraFields);
    }

    pub fn unbounded(&mut self, at: &Cursor) {
        self.doubt(at, Objection::Unbounded);
    }

    fn doubt(&mut self, at: &Cursor, objection: Objection) {
        // Nothing after a certain refusal will be reported, so the list stays short.
        if self.call.doubts.last().is_none_or(|(_, last)| *last != Objection::Unbounded) {
            self.call.doubts.push((at.to_string(), objection));
        }
    }
}
