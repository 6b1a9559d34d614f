"""Request rules that only the makers' code has. Like those in rules.py, each refuses a question or fills it in."""

from ..values import Json, require


def choice_from_a_list(question: Json) -> Json:
    """
    >>> choice_from_a_list({"type": "choice", "criteria": ["a", "b"]})["criteria"]
    {'a': None, 'b': None}
    """
    keys = question.get("criteria")
    if question.get("type") != "choice" or not isinstance(keys, list):
        return question
    require(all(isinstance(key, str) for key in keys), "a list of options must hold only strings")
    require(len(set(keys)) == len(keys), "a list of options must not repeat one")
    return {**question, "criteria": dict.fromkeys(keys)}


def lower_case_noul(question: Json) -> Json:
    described = noul_criteria(question)
    return {**question, "criteria": {key.lower(): text for key, text in described.items()}} if described else question


def only_true_and_false(question: Json) -> Json:
    require(noul_criteria(question).keys() <= {"false", "true"}, 'a noul describes only "false" and "true"')
    return question


def instructions_not_blank(question: Json) -> Json:
    given = question.get("instructions")
    blank = not given.strip() if isinstance(given, str) else given in ([], {})
    require(not blank, '"instructions" must not be empty')
    return question


def levels_not_null(question: Json) -> Json:
    levels = question.get("criteria")
    if question.get("type") == "score" and isinstance(levels, list):
        require(None not in levels, "a level must not be null")
    return question


def ids_not_blank(body: Json) -> None:
    require(all(question_id.strip() for question_id in body["questions"]), "a question's id must not be blank")


def noul_criteria(question: Json) -> dict[str, Json]:
    """Empty for another type of question, and for criteria that are not an object."""
    criteria = question.get("criteria")
    return criteria if question.get("type") == "noul" and isinstance(criteria, dict) else {}
