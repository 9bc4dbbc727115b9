"""Why a model answered as it did: leaves, rules, reasons and evidence."""
