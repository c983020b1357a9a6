from fasttts._patch.edits import Rule

RULE = Rule("workers", rb"(?!)", lambda edits: None)


def start(is_selected: bool) -> None:
    pass
