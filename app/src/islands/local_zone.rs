use leptos::prelude::*;
use wasm_bindgen::JsCast;
use web_sys::{
    HtmlInputElement,
    js_sys::{Array, Intl::DateTimeFormat, Object, Reflect},
};

/// Offers the browser's time zone in place of the default.
#[island]
pub fn LocalZone() -> impl IntoView {
    Effect::new(|_: Option<Option<()>>| offer_zone());
}

fn offer_zone() -> Option<()> {
    let input: HtmlInputElement = document().query_selector("[name=timezone]").ok()??.unchecked_into();
    let options = DateTimeFormat::new(&Array::new(), &Object::new()).resolved_options();
    let zone = Reflect::get(&options, &"timeZone".into()).ok()?.as_string()?;
    (input.value() == "UTC").then(|| input.set_value(&zone))
}
