// For the dashboard's page. scripts/lint-page installs ESLint, and runs it.

const { configs } = require("@eslint/js");

const MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe"];

module.exports = [
  {
    files: ["src/dashboard/page/**/*.js"],
    rules: {
      ...configs.recommended.rules,
      // TypeScript checks names against the browser's own.
      "no-undef": "off",
      "no-unused-vars": ["error", { argsIgnorePattern: "^_" }],
      "no-restricted-properties": [
        "error",
        ...MARKUP.map((property) => ({ property, message: "The cluster's text must stay text: use dom.js." })),
      ],
      "no-var": "error",
      "prefer-const": "error",
      eqeqeq: "error",
    },
  },
];
