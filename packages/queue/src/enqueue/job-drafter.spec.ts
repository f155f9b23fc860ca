import { JobDrafter } from './job-drafter.js';

test("keys count towards a call's size, which would otherwise outgrow a string", () => {
  const key = 'k'.repeat(500);
  const job = { payload: 0, unique: key, group: key, orderingKey: key };
  expect(() => void new JobDrafter(1000).many('q', Array(170_000).fill(job))).toThrow(
    expect.objectContaining({ code: 'PAYLOAD_TOO_LARGE' }),
  );
});
