//! The rows, a file for each area.

mod broker;
mod calls;
mod changes;
mod checks;
mod history;
mod peers;
mod services;
mod tools;
mod trust;

pub const ALL: [(&str, fn()); 9] = [
    ("peers", peers::measure),
    ("calls", calls::measure),
    ("tools", tools::measure),
    ("broker", broker::measure),
    ("changes", changes::measure),
    ("services", services::measure),
    ("checks", checks::measure),
    ("trust", trust::measure),
    ("history", history::measure),
];
