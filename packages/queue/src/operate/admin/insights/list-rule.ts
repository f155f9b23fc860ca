import { invalidOption, type Rule } from '@pg-queue/common';

const MOST_ITEMS = 500;

/** A short list whose every item passes `rule`. */
export function list<Item>(rule: Rule<Item>): Rule<Item[]> {
  return (value, name) => {
    if (Array.isArray(value) && value.length <= MOST_ITEMS)
      return value.map((item) => rule(item, name));
    throw invalidOption(name, `a list of at most ${MOST_ITEMS}`, value);
  };
}
