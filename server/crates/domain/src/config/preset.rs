//! What sets the well-known OpenAI-compatible servers apart.

use super::CapField;
use crate::words;

words! {
    Preset {
        OpenRouter = "openrouter",
        Groq = "groq",
        DeepSeek = "deepseek",
        Xai = "xai",
        Mistral = "mistral",
        Ollama = "ollama",
        Vllm = "vllm",
        LlamaCpp = "llama.cpp",
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Habits {
    pub title: &'static str,
    pub base_url: &'static str,
    pub cap_field: CapField,
    /// Its id in the price catalogue. A server of the operator's own has none.
    pub catalogue_id: Option<&'static str>,
    /// Whether a stream has usage only if `stream_options` asks. Mistral always sends it, and rejects the field.
    pub must_ask_for_usage: bool,
    /// Whether it takes the end user's id in `user`.
    pub takes_user: bool,
}

impl Preset {
    pub fn habits(self) -> Habits {
        use CapField::{MaxCompletionTokens, MaxTokens};
        let (title, base_url, cap_field, catalogue_id) = match self {
            Self::OpenRouter => ("OpenRouter", "https://openrouter.ai/api/v1", MaxTokens, Some("openrouter")),
            Self::Groq => ("Groq", "https://api.groq.com/openai/v1", MaxCompletionTokens, Some("groq")),
            Self::DeepSeek => ("DeepSeek", "https://api.deepseek.com/v1", MaxTokens, Some("deepseek")),
            Self::Xai => ("xAI", "https://api.x.ai/v1", MaxCompletionTokens, Some("x-ai")),
            Self::Mistral => ("Mistral", "https://api.mistral.ai/v1", MaxTokens, Some("mistral")),
            Self::Ollama => ("Ollama", "http://localhost:11434/v1", MaxTokens, None),
            Self::Vllm => ("vLLM", "http://localhost:8000/v1", MaxTokens, None),
            // Its own default port is ours too.
            Self::LlamaCpp => ("llama.cpp", "http://localhost:8081/v1", MaxTokens, None),
        };
        let takes_user = matches!(self, Self::OpenRouter | Self::Groq | Self::Xai);
        Habits {
            title,
            base_url,
            cap_field,
            catalogue_id,
            must_ask_for_usage: self != Self::Mistral,
            takes_user,
        }
    }
}
