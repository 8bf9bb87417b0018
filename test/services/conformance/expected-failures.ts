/** These read the suite's own `test://` resources, and a tools module can define none. */
const RESOURCES = ['resources-read-text', 'resources-read-binary', 'resources-templates-read'];
const PROMPTS = [
  'prompts-list',
  'prompts-get-simple',
  'prompts-get-with-args',
  'prompts-get-embedded-resource',
  'prompts-get-with-image',
];

/** Scenarios, or single `scenario:check`s, by the feature that Longhaul does not offer. */
export const EXPECTED_FAILURES = {
  '2025-11-25': {
    "resources of one's own": RESOURCES,
    'subscribing to resources': ['resources-subscribe', 'resources-unsubscribe'],
    prompts: PROMPTS,
    completions: ['completion-complete'],
    'logging to the client': ['logging-set-level', 'tools-call-with-logging'],
  },
  '2026-07-28': {
    "resources of one's own": RESOURCES,
    prompts: [
      ...PROMPTS,
      'input-required-result-non-tool-request',
      'caching:sep-2549-prompts-list-caching-hints',
    ],
    completions: ['completion-complete'],
    roots: [
      'input-required-result-basic-list-roots',
      'input-required-result-multiple-input-requests',
    ],
    // A tool finds out only as it runs that it needs to sample, and then gets a tool error.
    'refusing a call up front for a capability that its tool may need': [
      'server-stateless:sep-2575-server-rejects-undeclared-capability',
      'server-stateless:sep-2575-missing-capability-http-400',
    ],
  },
};
