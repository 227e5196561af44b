//! The parts that run in the browser. Each improves a page that already works without it.

mod copy;
mod form;
mod live;
mod local_zone;
mod preview;

pub use copy::CopyButton;
pub use form::{Form, Outcome};
pub use live::Live;
pub use local_zone::LocalZone;
pub use preview::Preview;

use wasm_bindgen::JsCast;
use web_sys::{Element, NodeList};

fn elements<E>(found: Result<NodeList, E>) -> impl Iterator<Item = Element> {
    let list = found.ok();
    (0..).map_while(move |index| list.as_ref()?.get(index)?.dyn_into().ok())
}
