from fasttts._patch.edits import Rule

RULE = Rule("attention", rb"(?!)", lambda edits: None)
