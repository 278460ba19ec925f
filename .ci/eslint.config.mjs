import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: { eqeqeq: ["error", "smart"], "max-len": ["error", 120], "no-var": "error", "prefer-const": "error" },
  },
];
