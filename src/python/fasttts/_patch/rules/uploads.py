from fasttts._patch.edits import Rule

RULE = Rule("uploads", rb"(?!)", lambda edits: None)
