from fasttts._patch.edits import Rule

RULE = Rule("logged_losses", rb"(?!)", lambda edits: None)
