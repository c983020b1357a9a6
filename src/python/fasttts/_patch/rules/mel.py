from fasttts._patch.edits import Rule

RULE = Rule("mel", rb"(?!)", lambda edits: None)
