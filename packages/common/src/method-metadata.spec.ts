import { MethodMetadata } from './method-metadata.js';

const named = Symbol('send');
class Mail {
  static create() {}
  onEvent = () => {};
  [named]() {}
}

test.each([
  ['static method create', Mail, 'create'],
  ['property onEvent', Mail.prototype, 'onEvent'],
  ['symbol-named method Symbol(send)', Mail.prototype, named],
])('a decorator on the %s is refused, since it would never be found', (what, target, key) => {
  expect(() => new MethodMetadata('OnNotify').add(target, key, {})).toThrow(
    `@OnNotify cannot be put on the ${what}.`,
  );
});
