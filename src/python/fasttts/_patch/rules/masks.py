from fasttts._patch.edits import Rule

RULE = Rule("masks", rb"(?!)", lambda edits: None)
