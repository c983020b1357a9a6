from fasttts._patch.edits import Rule

RULE = Rule("tacotron", rb"(?!)", lambda edits: None)
