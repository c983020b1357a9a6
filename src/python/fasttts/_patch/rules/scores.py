from fasttts._patch.edits import Rule

RULE = Rule("scores", rb"(?!)", lambda edits: None)
