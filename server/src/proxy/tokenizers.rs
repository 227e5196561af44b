//! Counting tokens with a model's own tokenizer, away from the threads that serve calls.

use std::sync::Arc;

use spendgate_domain::config::Encoding;
use tokio::sync::Semaphore;

/// Text is counted in pieces, so that time stays in proportion to its length whatever it holds.
const PIECE_BYTES: usize = 2048;
/// A cut, or the join between two texts, can change how the words beside it are split.
const TOKENS_PER_PIECE: u64 = 2;

pub struct Tokenizers {
    turn: Arc<Semaphore>,
}

impl Tokenizers {
    pub fn new() -> Self {
        let half_the_cores = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
        Self { turn: Arc::new(Semaphore::new(half_the_cores)) }
    }

    pub async fn count(&self, encoding: Encoding, texts: Vec<String>) -> Option<u64> {
        let turn = self.turn.clone().acquire_owned().await.ok()?;
        let count = move || (texts.iter().map(|text| count(encoding, text)).sum(), turn).0;
        tokio::task::spawn_blocking(count).await.ok()
    }
}

/// Each tokenizer is loaded when it is first needed.
fn count(encoding: Encoding, mut text: &str) -> u64 {
    let tokenizer = match encoding {
        Encoding::O200k => tiktoken_rs::o200k_base_singleton(),
        Encoding::Cl100k => tiktoken_rs::cl100k_base_singleton(),
    };
    let mut tokens = 0;
    while !text.is_empty() {
        let piece;
        (piece, text) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
        tokens += tokenizer.encode_ordinary(piece).len() as u64 + TOKENS_PER_PIECE;
    }
    tokens
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counting_in_pieces_is_close_to_the_true_count_and_never_below_it() {
        let mut random = fastrand::Rng::with_seed(8);
        for words in [
            &["the ", "quick ", "fox.\n", "12345", "  "][..],
            &["日本語", "😀", "é"],
            &["a"],
            &[" "],
            &["{\"k\":", "[1,2]}"],
        ] {
            let text: String = (0..5000).map(|_| words[random.usize(..words.len())]).collect();
            let exact = tiktoken_rs::o200k_base_singleton().encode_ordinary(&text).len() as u64;
            let counted = count(Encoding::O200k, &text);
            assert!(
                (exact..=exact + exact / 50 + 12).contains(&counted),
                "{counted} against {exact} for {words:?}"
            );
        }
    }
}
