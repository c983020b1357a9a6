from fasttts._patch.edits import Rule

RULE = Rule("paths", rb"(?!)", lambda edits: None)
