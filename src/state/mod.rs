//! What must outlast a runner: claimed slots, effect intents and receipts, and run summaries.
