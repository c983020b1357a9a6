from fasttts._patch.edits import Rule

RULE = Rule("search", rb"(?!)", lambda edits: None)
