/** The key of a job's stored `meta` that holds the topic that it was published to. */
export const TOPIC_KEY = '$topic';

export function withoutTopic(meta: Readonly<Record<string, string>>): Record<string, string> {
  const rest = { ...meta };
  delete rest[TOPIC_KEY];
  return rest;
}
