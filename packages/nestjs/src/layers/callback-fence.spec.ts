import { endIn } from './callback-fence.js';

test.each([
  ['END WORK;', 'COMMIT'],
  ['commit and chain', 'COMMIT'],
  ['/* a /* nested */ comment */commit', 'COMMIT'],
  ["-- it's done\ncommit", 'COMMIT'],
  ["insert into t values ('a\\'); commit; select ''", 'COMMIT'],
  ["select e'\\'', '/*', $a$ $$ $a$, 1 as \"'\", a$b$; commit; select $b$ $b$", 'COMMIT'],
  ["prepare transaction 'one'", 'COMMIT'],
  ['create function f() returns int begin atomic select 1; end; end', 'COMMIT'],
  ['abort; insert into t values (1)', 'ROLLBACK'],
  ['rollback to one; rollback transaction', 'ROLLBACK'],
  ['rollback work /* only */ to savepoint one', undefined],
  ['select case when true then 1 end as commit', undefined],
  ["select '; commit', e'''\\'; commit', 1 as \"; commit\" -- ; commit", undefined],
  ['/* /* */ ; commit */ select 1', undefined],
  ['do $$ begin perform 1; end $$', undefined],
  ['create function f() returns int begin atomic select case when true then 1 end; end', undefined],
])('%j ends its transaction by %s', (sql, end) => {
  expect(endIn(sql)).toBe(end);
});
