from fasttts._patch.edits import Rule

RULE = Rule("shims", rb"(?!)", lambda edits: None)


def start(is_selected: bool) -> None:
    pass
