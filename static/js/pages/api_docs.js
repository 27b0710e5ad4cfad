const { schemaUrl } = document.querySelector("#reference").dataset;
SwaggerUIBundle({ url: schemaUrl, dom_id: "#reference", validatorUrl: null, syntaxHighlight: false });
