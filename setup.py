"""Packaging. `pipeline/` and `transforms/` install under `shardline`.

As top-level packages they would be hidden by a user's own pipeline.py.
"""

from pathlib import Path

from setuptools import find_packages, setup

# tensorflow-transform needs tfx-bsl, which has wheels for these platforms alone.
HAS_TFX_BSL = (
    '(sys_platform == "linux" and platform_machine == "x86_64")'
    ' or (sys_platform == "darwin" and platform_machine == "arm64")'
)
FOLDERS = {
    "shardline": "shardline",
    "shardline.pipeline": "pipeline",
    "shardline.transforms": "transforms",
}


def packages() -> list[str]:
    nested = (f"{name}.{sub}" for name, folder in FOLDERS.items() for sub in find_packages(folder))
    return sorted({*FOLDERS, *nested})


setup(
    name="shardline",
    version="0.1.0",
    description="Image data to sharded TFRecords for tf.data, with one Apache Beam job",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    packages=packages(),
    package_dir=FOLDERS,
    package_data={"shardline": ["py.typed"], "shardline.tools": ["*.html", "*.css"]},
    entry_points={"console_scripts": ["shardline = shardline.pipeline.cli:main"]},
    install_requires=[
        "apache-beam>=2.76,<3",
        "boto3>=1.36,<2",
        "cykooz.resizer>=4,<5",
        "google-cloud-storage>=3,<4",
        "google-crc32c>=1.6,<2",
        "imagecodecs>=2025.8",
        "jinja2>=3.1,<4",
        "ml-dtypes!=0.7.0",  # TensorFlow imports it, and that release takes 0.4 s to load
        "msgspec>=0.19,<1",
        "numpy>=2,<3",
        "packaging>=24",
        "pillow>=12,<14",
        "pillow-heif>=1.1,<2",
        "protobuf>=6,<7",
        "pyarrow>=18",
        "requests>=2.32,<3",
        "simplejpeg>=1.9,<2",
        "tensorflow>=2.21,<2.22",
        f"tensorflow-transform>=1.21,<1.22; {HAS_TFX_BSL}",
        "tifffile>=2025.10",
        "tqdm>=4.66,<5",
        "urllib3>=2.2,<3",
        "xxhash>=3.5,<5",
        "zstandard>=0.23,<1",
    ],
)
